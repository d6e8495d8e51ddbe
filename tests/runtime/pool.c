/* The blocking pool. */
#include "support.h"

#include <pthread.h>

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
