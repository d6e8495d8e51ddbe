/* A thread per connection, running the code that cogo's hooked server runs. Started by load.c. */
#include "../common/http.h"
#include "../common/measure.h"

#include <pthread.h>
#include <sys/socket.h>

int main(void)
{
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attr, 256 << 10);
    for (;;) {
        pthread_t thread;
        long fd = sys(accept(LISTENER, NULL, NULL), "accept");
        int error = pthread_create(&thread, &attr, serve_with_libc, (void *)fd);
        if (error)
            die("pthread_create: %s", strerror(error));
    }
}
