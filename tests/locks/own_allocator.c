/* A program with an allocator of its own, which has a cache for each thread and a mutex behind it.
 * It registers its fork handlers after cogo's. The mutex is held for longer than any task would
 * block for a mutex that is not known to be the allocator's. */
#include "check.h"

#include <cogo.h>

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void __libc_free(void *block);

static pthread_mutex_t heap = PTHREAD_MUTEX_INITIALIZER;
static __thread volatile bool inside;
static atomic_int arrivals;

static __attribute__((noinline)) void lock_heap(void)
{
    if (inside)
        abort();
    inside = true;
    if (pthread_mutex_trylock(&heap))
        pthread_mutex_lock(&heap);
    inside = false;
}

static void unlock_heap(void)
{
    pthread_mutex_unlock(&heap);
}

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    lock_heap();
    unlock_heap();
    return __libc_malloc(size);
}

__attribute__((visibility("default"))) void free(void *block)
{
    lock_heap();
    unlock_heap();
    __libc_free(block);
}

static void *allocate_when_told(void *go)
{
    arrivals++;
    CHECK_EQUAL(co_waitgroup_wait(go, CO_FOREVER), 0);
    void *volatile block = malloc(1);
    free(block);
    return NULL;
}

static void check_no_switch_inside(void)
{
    static co_waitgroup go;
    co_task *tasks[2];
    co_waitgroup_add(&go, 1);
    for (int i = 0; i < 2; i++)
        CHECK(!co_spawn(&tasks[i], &(co_attr){.worker = CO_WORKER(0)}, allocate_when_told, &go));
    while (arrivals < 2)
        usleep(1000);
    lock_heap();
    co_waitgroup_done(&go);
    usleep(400000);
    unlock_heap();
    for (int i = 0; i < 2; i++)
        CHECK_EQUAL(co_join(tasks[i], NULL, CO_FOREVER), 0);
}

static void *fork_and_wait(void *unused)
{
    int status;
    pid_t child = fork();
    if (!child)
        _exit(0);
    int error = co_child_wait(child, &status, co_after(CO_SEC(20)));
    if (error)
        kill(child, SIGKILL);
    CHECK(!error && status == 0);
    return unused;
}

int main(void)
{
    CHECK_EQUAL(pthread_atfork(lock_heap, unlock_heap, unlock_heap), 0);
    CHECK_EQUAL(co_start(&(co_config){.workers = 1}), 0);
    check_no_switch_inside();
    co_task *task;
    CHECK_EQUAL(co_spawn(&task, NULL, fork_and_wait, NULL), 0);
    return co_join(task, NULL, CO_FOREVER);
}
