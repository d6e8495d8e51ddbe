#include "support.h"

#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

static co_chan *chan;
static co_mutex mutex;
static int fds[2];
static atomic_int cancellations;

static void *nothing(void *arg)
{
    return arg;
}

static void *park(void *kind)
{
    char byte;
    long error = 0;
    if (AS_NUMBER(kind) % 4 == 1)
        error = co_chan_recv(chan, NULL, CO_FOREVER);
    else if (AS_NUMBER(kind) % 4 == 2)
        error = co_read(fds[0], &byte, 1, CO_FOREVER);
    else if (AS_NUMBER(kind) % 4 == 0 || !(error = co_blocking_call(nothing, NULL, NULL)))
        error = co_sleep(CO_SEC(3600));
    cancellations += error == -ECANCELED;
    return NULL;
}

static void cycle(int workers)
{
    cancellations = 0;
    start_runtime(workers, 0);
    co_task *last = NULL;
    for (int i = 0; i < 40; i++) {
        co_detach(last);
        last = spawn_with(&(co_attr){.name = "parked", .shared_stack = i % 3}, park, AS_POINTER(i));
    }
    await_parked(last);
    co_detach(last);
    stop_runtime();
    CHECK_EQUAL(cancellations, 40);
}

/* Those that the runtime makes: glibc keeps its threads' stacks and arenas for reuse. */
static int stack_mappings(void)
{
    int count = 0;
    char line[300];
    FILE *maps = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "VmFlags:") && strstr(line, " nr") && strstr(line, " nh");
    (void)fclose(maps);
    return count;
}

static void *cycle_repeatedly(void *count)
{
    for (int i = 0; i < AS_NUMBER(count); i++)
        cycle(i % 10 ? 1 + i % 2 : 8);
    return NULL;
}

/* On a thread of its own, whose end empties malloc's cache of freed blocks. */
static size_t heap_after_cycles(int count)
{
    pthread_t thread;
    pthread_create(&thread, NULL, cycle_repeatedly, AS_POINTER(count));
    pthread_join(thread, NULL);
    return mallinfo2().uordblks;
}

Test(stop, a_hundred_cycles_leave_nothing_behind)
{
    /* Every arena counts its own header as in use. */
    mallopt(M_ARENA_MAX, 1);
    chan = co_chan_new(0, 0);
    unix_pair(fds);
    int threads = count_entries("/proc/self/task");
    int descriptors = count_entries("/proc/self/fd");
    int mappings = stack_mappings();
    size_t heap = heap_after_cycles(10);
    /* glibc keeps a block for each thread stack that it caches. */
    cr_assert_leq(heap_after_cycles(100), heap + 4096);
    /* A joined thread lingers in /proc for a moment. */
    while (count_entries("/proc/self/task") > threads)
        sched_yield();
    cr_assert_eq(count_entries("/proc/self/fd"), descriptors);
    cr_assert_eq(stack_mappings(), mappings);
    cr_assert_eq(co_worker_count(), 0);
}

static void *ignore_cancellation(void *unused)
{
    (void)unused;
    co_mutex_lock(&mutex);
    co_mutex_unlock(&mutex);
    return AS_POINTER(co_go(nothing, NULL));
}

static void *stop(void *unused)
{
    stop_runtime();
    return unused;
}

Test(stop, may_time_out_and_be_called_again_by_several_threads)
{
    cr_assert_eq(co_stop(CO_NOWAIT), 0);
    co_mutex_lock(&mutex);
    co_task *stubborn = spawn(ignore_cancellation, NULL);
    cr_assert_eq(co_stop(co_after(CO_MS(2))), -ETIMEDOUT);
    cr_assert_eq(co_go(nothing, NULL), -ESHUTDOWN);
    cr_assert_eq(co_start(NULL), -ESHUTDOWN);
    pthread_t other;
    pthread_create(&other, NULL, stop, NULL);
    co_mutex_unlock(&mutex);
    stop_runtime();
    pthread_join(other, NULL);
    cr_assert_eq(join(stubborn), -ESHUTDOWN, "a handle outlasts the runtime");
    cr_assert_eq(join(spawn(nothing, AS_POINTER(5))), 5);
}

static atomic_int accepted, ended;
static atomic_bool enough;

static void *sleep_until_cancelled(void *unused)
{
    CHECK_EQUAL(co_sleep(CO_SEC(3600)), -ECANCELED);
    ended++;
    return unused;
}

static void *spawn_sleepers(void *unused)
{
    for (int i = 0; i < 200; i++)
        accepted += !co_go(sleep_until_cancelled, NULL);
    ended++;
    return unused;
}

static void *spawn_from_thread(void *unused)
{
    while (!enough) {
        int error = co_go(spawn_sleepers, NULL);
        CHECK(!error || error == -ESHUTDOWN);
        accepted += !error;
        usleep(100);
    }
    return unused;
}

Test(stop, a_racing_spawn_is_refused_or_cancelled)
{
    pthread_t spawner;
    pthread_create(&spawner, NULL, spawn_from_thread, NULL);
    for (int i = 0; i < 50; i++) {
        for (int before = accepted; accepted == before;)
            sched_yield();
        stop_runtime();
    }
    enough = true;
    pthread_join(spawner, NULL);
    stop_runtime();
    cr_assert_eq(ended, accepted);
}

static void *allowed_cores(void *unused)
{
    (void)unused;
    cpu_set_t cores;
    CHECK_EQUAL(sched_getaffinity(0, sizeof cores, &cores), 0);
    return AS_POINTER(CPU_COUNT(&cores) == 1 ? sched_getcpu() : -1);
}

Test(start, follows_the_affinity_mask_and_can_bind_workers)
{
    unsetenv("COGO_WORKERS");
    cr_assert_eq(co_start(&(co_config){.workers = 2, .bind_workers = true}), 0);
    intptr_t first = join(spawn_with(&(co_attr){.worker = CO_WORKER(0)}, allowed_cores, NULL));
    intptr_t second = join(spawn_with(&(co_attr){.worker = CO_WORKER(1)}, allowed_cores, NULL));
    cr_assert(first >= 0 && second >= 0);
    cr_assert_eq(first != second, AS_NUMBER(allowed_cores(NULL)) < 0);
    stop_runtime();

    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(first, &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    cr_assert_eq(co_start(NULL), 0);
    cr_assert_eq(co_worker_count(), 1);
}
