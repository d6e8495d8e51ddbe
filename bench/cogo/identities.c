/* What thread identities cost. A task holds one while it is parked in a hooked call. */
#include "workloads.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static _Atomic int arrived, ended;
static sem_t gate;

/* For a task or a thread. The allocation gives malloc a cache for this thread identity. */
static void *allocate_and_wait(void *unused)
{
    void *memory = allocate(1, 32);
    arrived++;
    sys(sem_wait(&gate), "sem_wait");
    free(memory);
    ended++;
    return unused;
}

static void await(_Atomic int *count, int goal)
{
    while (*count < goal)
        must(co_sleep(CO_MS(1)), "co_sleep");
}

static uint64_t identities(void)
{
    co_stats stats;
    must(co_stats_read(CO_ALL_WORKERS, &stats), "co_stats_read");
    if (stats.identity_fallbacks)
        skip("tasks cannot have thread identities here");
    return stats.identities;
}

static void park_tasks(int tasks)
{
    sys(sem_init(&gate, 0, 0), "sem_init");
    for (int i = 0; i < tasks; i++)
        must(co_go(allocate_and_wait, NULL), "co_go");
    await(&arrived, tasks);
    /* The last on each worker may not have parked yet. */
    if (identities() + (uint64_t)co_worker_count() < (uint64_t)tasks)
        die("the parked tasks do not each have an identity");
}

void bench_parked_hooked(int tasks)
{
    double before = footprint(getpid());
    park_tasks(tasks);
    report("parked", (footprint(getpid()) - before) / tasks, "B");
}

void bench_identities(int tasks)
{
    int64_t cpu = cpu_now();
    park_tasks(tasks);
    report("start", (double)(cpu_now() - cpu) / tasks, "ns");
}

/* The same on threads, whose stacks are as large as a task's. */
void bench_threads(int threads)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    sys(sem_init(&gate, 0, 0), "sem_init");
    int64_t cpu = cpu_now();
    for (int i = 0; i < threads; i++)
        must(-pthread_create(&thread, &attributes, allocate_and_wait, NULL), "pthread_create");
    await(&arrived, threads);
    report("start", (double)(cpu_now() - cpu) / threads, "ns");
}

void bench_identity_burst(int tasks)
{
    double before = (double)identities();
    park_tasks(tasks);
    double taken = (double)identities() - before;
    for (int i = 0; i < tasks; i++)
        sys(sem_post(&gate), "sem_post");
    await(&ended, tasks);
    must(co_sleep(CO_SEC(10)), "co_sleep");
    report("returned", 100 * (1 - ((double)identities() - before) / taken), "%");
}
