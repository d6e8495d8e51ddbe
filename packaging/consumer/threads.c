/* A program that knows nothing of cogo. It says "served" only if its thread is not the kernel's. */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *look(void *unused)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/task/%d", gettid());
    puts(access(path, F_OK) ? "served" : "a kernel thread");
    return unused;
}

int main(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, look, NULL) || pthread_join(thread, NULL);
}
