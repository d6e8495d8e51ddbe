/* Loads, uses and closes a plug-in, on threads that end afterwards, and then forks: both run code
 * that the plug-in's libraries have registered. */
#include "check.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void *use_plugin(void *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin);
    int (*run)(void) = (int (*)(void))dlsym(plugin, "plugin_run");
    CHECK_EQUAL(run(), 'p');
    CHECK_EQUAL(dlclose(plugin), 0);
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    for (int i = 0; i < 5; i++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, use_plugin, argv[1]) && !pthread_join(thread, NULL));
        use_plugin(argv[1]);
    }
    pid_t child = fork();
    if (!child)
        _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
    return 0;
}
