/* What a hook adds on a thread that runs no task, while the runtime is up: the same call through
 * the hook and straight into libc, in alternating batches, taking the median difference. */
#include "workloads.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { CALLS = 1000 };

static int batches, zero, empty[2];
static char byte;

/* Each takes the function to call, which dlsym gave. */
static void call_read(void *function)
{
    check((uint64_t)((__typeof__(&read))function)(zero, &byte, 1), 1);
}

static void call_write(void *function)
{
    check((uint64_t)((__typeof__(&write))function)(zero, &byte, 1), 1);
}

static void call_recv(void *function)
{
    check(((__typeof__(&recv))function)(empty[0], &byte, 1, MSG_DONTWAIT) < 0, true);
}

static void call_lock(void *function)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    check((uint64_t)((__typeof__(&pthread_mutex_lock))function)(&mutex), 0);
    pthread_mutex_unlock(&mutex);
}

static int64_t time_batch(void (*call)(void *function), void *function)
{
    int64_t start = now();
    for (int i = 0; i < CALLS; i++)
        call(function);
    return now() - start;
}

static void compare(void *libc, const char *name, void (*call)(void *function))
{
    void *functions[2] = {dlsym(libc, name), dlsym(RTLD_DEFAULT, name)};
    if (functions[0] == functions[1])
        return; /* not hooked, so the row stays empty */
    int64_t *extra = allocate((size_t)batches, sizeof *extra);
    for (int i = 0; i < batches; i++)
        extra[i] = time_batch(call, functions[1]) - time_batch(call, functions[0]);
    report(name, (double)percentile(extra, (size_t)batches, 50) / CALLS, "ns");
    free(extra);
}

static void *compare_all(void *finished)
{
    void *libc = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);
    if (!libc)
        die("%s", dlerror());
    zero = (int)sys(open("/dev/zero", O_RDWR), "/dev/zero");
    sys(socketpair(AF_UNIX, SOCK_STREAM, 0, empty), "socketpair");
    compare(libc, "read", call_read);
    compare(libc, "write", call_write);
    compare(libc, "recv", call_recv);
    compare(libc, "pthread_mutex_lock", call_lock);
    co_waitgroup_done(finished);
    return NULL;
}

void bench_hooks(int count)
{
    pthread_t thread;
    co_waitgroup finished = {0};
    batches = count;
    co_waitgroup_add(&finished, 1);
    must(-pthread_create(&thread, NULL, compare_all, &finished), "pthread_create");
    wait_for(&finished);
    pthread_join(thread, NULL);
}
