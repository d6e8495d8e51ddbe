/* The mutex and the wait group. */
#include "support.h"

#include <signal.h>
#include <string.h>

static co_mutex mutex;
static co_waitgroup group;
static int total;
static atomic_bool served;

static void *add_under_lock(void *unused)
{
    for (int i = 0; i < 200; i++) {
        co_mutex_lock(&mutex);
        int seen = total;
        if (i % 16 == 0)
            co_gosched();
        total = seen + 1;
        co_mutex_unlock(&mutex);
    }
    co_waitgroup_done(&group);
    return unused;
}

TEST_EVERYWHERE(mutex, excludes_across_a_yield)
{
    total = 0;
    co_waitgroup_add(&group, 17);
    for (int i = 0; i < 16; i++)
        co_detach(spawn(add_under_lock, NULL));
    add_under_lock(NULL);
    CHECK_EQUAL(co_waitgroup_wait(&group, CO_FOREVER), 0);
    CHECK_EQUAL(total, 17 * 200);
}

static void *lock_until_cancelled(void *unused)
{
    (void)unused;
    return AS_POINTER(co_mutex_timedlock(&mutex, CO_FOREVER));
}

TEST_EVERYWHERE(mutex, tries_times_out_and_is_cancelled)
{
    CHECK_EQUAL(co_mutex_trylock(&mutex), 0);
    CHECK_EQUAL(co_mutex_trylock(&mutex), -EBUSY);
    CHECK_EQUAL(co_mutex_timedlock(&mutex, CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(co_mutex_timedlock(&mutex, co_after(CO_US(200))), -ETIMEDOUT);
    co_task *waiter = spawn(lock_until_cancelled, NULL);
    await_parked(waiter);
    co_cancel(waiter);
    CHECK_EQUAL(join(waiter), -ECANCELED);
    co_mutex_unlock(&mutex);
    CHECK(!mutex.word && !mutex.waiters);
}

static void *lock_once(void *unused)
{
    co_mutex_lock(&mutex);
    served = true;
    co_mutex_unlock(&mutex);
    return unused;
}

TEST_ON_ONE_WORKER(mutex, a_waiter_that_keeps_losing_is_handed_the_lock)
{
    co_mutex_lock(&mutex);
    co_task *waiter = spawn(lock_once, NULL);
    while (!served) {
        co_sleep(CO_US(100));
        co_mutex_unlock(&mutex);
        co_mutex_lock(&mutex);
    }
    co_mutex_unlock(&mutex);
    CHECK_EQUAL(join(waiter), 0);
}

static void *wait_for_group(void *unused)
{
    (void)unused;
    return AS_POINTER(co_waitgroup_wait(&group, CO_FOREVER));
}

TEST_EVERYWHERE(waitgroup, wakes_all_waiters_at_zero_and_not_before)
{
    CHECK_EQUAL(co_waitgroup_wait(&group, CO_NOWAIT), 0);
    co_waitgroup_add(&group, 3);
    co_task *first = spawn(wait_for_group, NULL);
    co_task *second = spawn(wait_for_group, NULL);
    await_parked(first);
    await_parked(second);
    co_waitgroup_add(&group, -2);
    CHECK_EQUAL(co_waitgroup_wait(&group, co_after(CO_US(200))), -ETIMEDOUT);
    CHECK_EQUAL(co_join(first, NULL, CO_NOWAIT), -ETIMEDOUT);
    co_waitgroup_done(&group);
    CHECK(!join(first) && !join(second));
}

static void *unlock_free_mutex(void *unused)
{
    co_mutex_unlock(&mutex);
    return unused;
}

static void unlock_in_named_task(void)
{
    join(spawn_with(&(co_attr){.name = "careless"}, unlock_free_mutex, NULL));
}

static void finish_too_often(void)
{
    co_waitgroup_done(&group);
}

Test(misuse, aborts_with_the_task_and_the_cause)
{
    cr_assert(strstr(run_in_child(unlock_in_named_task, SIGABRT),
                     "task \"careless\" (id 1): unlock of a mutex that is not locked\n"));
    cr_assert(strstr(run_in_child(finish_too_often, SIGABRT), "wait group's count is negative"));
}
