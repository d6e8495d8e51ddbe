/* The blocking pool. */
#include "support.h"

#include <pthread.h>
#include <string.h>

enum { CALLS = 100 };

static pthread_barrier_t barrier;

static void *meet(void *arg)
{
    CHECK(!co_self());
    pthread_barrier_wait(&barrier);
    return arg;
}

static void *call_meet(void *arg)
{
    void *result = NULL;
    int error = co_blocking_call(meet, arg, &result);
    return error ? AS_POINTER(error) : result;
}

Test(pool, grows_for_calls_that_wait_for_each_other_and_shrinks_again)
{
    start_runtime(1, CO_NO_SPARES);
    int threads = count_entries("/proc/self/task");
    pthread_barrier_init(&barrier, NULL, CALLS);
    co_task *tasks[CALLS];
    for (int i = 0; i < CALLS; i++)
        tasks[i] = spawn_with(&(co_attr){.shared_stack = i % 2}, call_meet, AS_POINTER(i));
    for (int i = 0; i < CALLS; i++)
        cr_assert_eq(join(tasks[i]), i);
    while (count_entries("/proc/self/task") > threads)
        co_sleep(CO_MS(20));
}

TEST_IN_TASKS(pool, a_call_that_has_begun_is_waited_for_and_a_later_one_refused)
{
    pthread_barrier_init(&barrier, NULL, 2);
    co_task *caller = spawn(call_meet, AS_POINTER(4));
    await_parked(caller);
    co_cancel(caller);
    CHECK_EQUAL(co_join(caller, NULL, co_after(CO_MS(1))), -ETIMEDOUT);
    CHECK_EQUAL(call_meet(NULL), 0);
    CHECK_EQUAL(join(caller), 4);
    co_cancel(co_self());
    CHECK_EQUAL(call_meet(NULL), -ECANCELED);
    CHECK_EQUAL(co_blocking_call(NULL, NULL, NULL), -EINVAL);
}

static atomic_int running, most_running;

static void *stay_until_all_are_queued(void *arg)
{
    int now = ++running;
    for (int most = most_running; most < now;)
        atomic_compare_exchange_weak(&most_running, &most, now);
    CHECK_EQUAL(co_waitgroup_wait(arg, CO_FOREVER), 0);
    running--;
    return NULL;
}

static void *call_and_stay(void *queued)
{
    return AS_POINTER(co_blocking_call(stay_until_all_are_queued, queued, NULL));
}

static void *look_up_briefly(void *unused)
{
    (void)unused;
    co_address found;
    return AS_POINTER(co_lookup("tcp", "localhost:1", &found, 1, co_after(CO_MS(5))));
}

static void crowd_a_capped_pool(void)
{
    static co_waitgroup queued;
    co_waitgroup_add(&queued, 1);
    CHECK_EQUAL(co_start(&(co_config){.workers = 2, .pool_threads = 3}), 0);
    co_task *tasks[CALLS];
    for (int i = 0; i < CALLS; i++) {
        tasks[i] = spawn_with(&(co_attr){.shared_stack = i % 2}, call_and_stay, &queued);
        await_parked(tasks[i]);
    }
    while (running < 3)
        co_sleep(CO_MS(1));
    CHECK_EQUAL(join(spawn(look_up_briefly, NULL)), -ETIMEDOUT);
    co_stats stats;
    co_stats_read(CO_ALL_WORKERS, &stats);
    CHECK_EQUAL(stats.pool_threads, 3);
    co_waitgroup_done(&queued);
    for (int i = 0; i < CALLS; i++)
        CHECK_EQUAL(join(tasks[i]), 0);
    CHECK_EQUAL(most_running, 3);
    stop_runtime();
}

Test(pool, queues_at_its_cap_and_says_so_once)
{
    const char *errors = run_in_child(crowd_a_capped_pool, 0);
    cr_assert(strstr(errors, "COGO_POOL_THREADS") && !strchr(errors, '\n')[1], "%s", errors);
}
