/* Pools of resources. A resource here is its serial number, from 1. */
#include "simulated.h"

#include <signal.h>
#include <string.h>

static co_pool *pool;
static atomic_int made, destroyed, checks, create_error, unfit_up_to;
static _Atomic int64_t callback_time;
static co_waitgroup may_destroy;

static int create(void *context, void **resource)
{
    CHECK(context == &pool);
    int error = callback_time ? co_sleep(callback_time) : create_error;
    if (!error)
        *resource = AS_POINTER(++made);
    return error;
}

static void destroy(void *context, void *resource)
{
    CHECK(context == &pool && AS_NUMBER(resource) <= made);
    CHECK_EQUAL(co_sleep(CO_US(10)), 0); /* whatever has happened to the caller */
    CHECK_EQUAL(co_waitgroup_wait(&may_destroy, CO_FOREVER), 0);
    destroyed++;
}

static bool check(void *context, void *resource)
{
    CHECK(context == &pool);
    checks++;
    return AS_NUMBER(resource) > unfit_up_to && !(callback_time && co_sleep(callback_time));
}

static void open_pool(co_pool_config config)
{
    made = destroyed = checks = create_error = unfit_up_to = 0;
    callback_time = 0;
    config.create = create;
    config.destroy = destroy;
    config.context = &pool;
    CHECK_EQUAL(co_pool_new(&pool, &config), 0);
}

static void free_pool(void)
{
    co_pool_free(pool);
    CHECK_EQUAL(destroyed, made);
}

/* Returns the resource or the error. */
static intptr_t acquire(co_deadline deadline)
{
    void *resource;
    int error = co_pool_acquire(pool, &resource, deadline);
    return error ? error : AS_NUMBER(resource);
}

static void release(intptr_t resource)
{
    co_pool_release(pool, AS_POINTER(resource));
}

static void *await_resource(void *unused)
{
    (void)unused;
    return AS_POINTER(acquire(CO_FOREVER));
}

static co_task *start_waiter(void)
{
    co_task *task = spawn(await_resource, NULL);
    await_parked(task);
    return task;
}

static co_pool_stats stats(void)
{
    co_pool_stats read;
    CHECK_EQUAL(co_pool_stats_read(pool, &read), 0);
    return read;
}

TEST_EVERYWHERE(pool, keeps_to_its_cap_and_reuses_the_newest)
{
    open_pool((co_pool_config){.max_resources = 2});
    CHECK_EQUAL(acquire(CO_NOWAIT), 1);
    CHECK_EQUAL(acquire(CO_NOWAIT), 2);
    CHECK_EQUAL(acquire(CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(acquire(co_after(CO_US(200))), -ETIMEDOUT);
    release(2);
    release(1);
    CHECK_EQUAL(acquire(CO_NOWAIT), 1);
    CHECK(stats().idle == 1 && stats().in_use == 1 && stats().created == 2 && !stats().waiters);
    release(1);
    free_pool();
}

TEST_EVERYWHERE(pool, serves_waiters_in_order_and_refuses_too_many)
{
    open_pool((co_pool_config){.max_resources = 1, .max_waiters = 3});
    CHECK_EQUAL(acquire(CO_FOREVER), 1);
    co_task *first = start_waiter();
    co_task *second = start_waiter();
    co_task *third = start_waiter();
    CHECK_EQUAL(acquire(CO_FOREVER), -EBUSY);
    co_cancel(second);
    CHECK_EQUAL(join(second), -ECANCELED);
    release(1);
    CHECK_EQUAL(acquire(CO_NOWAIT), -ETIMEDOUT); /* a newcomer does not get in first */
    CHECK_EQUAL(join(first), 1);
    co_pool_discard(pool, AS_POINTER(1));
    CHECK_EQUAL(join(third), 2);
    CHECK(stats().waits == 3 && stats().refusals == 1 && stats().destroyed == 1);
    release(2);
    free_pool();

    open_pool((co_pool_config){.max_resources = 1, .max_waiters = CO_NO_WAITERS});
    CHECK_EQUAL(acquire(CO_FOREVER), 1);
    CHECK_EQUAL(acquire(CO_FOREVER), -EBUSY);
    release(1);
    free_pool();
}

TEST_ON_ONE_WORKER(pool, a_waiter_that_has_been_served_no_longer_counts)
{
    open_pool((co_pool_config){.max_resources = 1, .max_waiters = 1});
    CHECK_EQUAL(acquire(CO_FOREVER), 1);
    co_task *served = start_waiter();
    release(1);
    CHECK_EQUAL(stats().waiters, 0);
    CHECK_EQUAL(acquire(CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(join(served), 1);
    release(1);
    free_pool();
}

TEST_ON_ONE_WORKER(pool, a_waiter_that_has_been_cancelled_keeps_nobody_out)
{
    open_pool((co_pool_config){.max_resources = 1, .max_waiters = 1});
    CHECK_EQUAL(acquire(CO_FOREVER), 1);
    co_task *cancelled = start_waiter();
    co_cancel(cancelled);
    CHECK_EQUAL(acquire(CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(join(cancelled), -ECANCELED);
    CHECK_EQUAL(stats().waiters, 0);
    release(1);
    free_pool();
}

static void *discard_first(void *unused)
{
    co_pool_discard(pool, AS_POINTER(1));
    return unused;
}

TEST_EVERYWHERE(pool, does_not_refuse_the_heir_of_a_resource_that_is_being_destroyed)
{
    for (int expires = 0; expires < 2; expires++) {
        open_pool((co_pool_config){
            .max_resources = 1, .max_waiters = CO_NO_WAITERS, .idle_timeout = expires});
        co_waitgroup_add(&may_destroy, 1);
        CHECK_EQUAL(acquire(CO_FOREVER), 1);
        if (expires) {
            release(1);
            while (stats().idle)
                co_sleep(CO_US(50));
        } else {
            co_task *discarder = spawn(discard_first, NULL);
            await_parked(discarder);
            co_detach(discarder);
        }
        CHECK_EQUAL(acquire(CO_NOWAIT), -ETIMEDOUT);
        co_task *heir = start_waiter();
        CHECK_EQUAL(acquire(CO_FOREVER), -EBUSY);
        co_waitgroup_done(&may_destroy);
        CHECK_EQUAL(join(heir), 2);
        CHECK_EQUAL(acquire(CO_FOREVER), -EBUSY);
        release(2);
        free_pool();
    }
}

static void *give_back_while_cancelled(void *unused)
{
    intptr_t kept = acquire(CO_FOREVER);
    intptr_t broken = acquire(CO_FOREVER);
    co_cancel(co_self());
    release(kept);
    co_pool_discard(pool, AS_POINTER(broken));
    CHECK_EQUAL(acquire(CO_FOREVER), -ECANCELED);
    return unused;
}

TEST_IN_TASKS(pool, loses_nothing_to_a_cancelled_user)
{
    open_pool((co_pool_config){.max_resources = 2});
    join(spawn(give_back_while_cancelled, NULL));
    CHECK(stats().idle == 1 && !stats().in_use && destroyed == 1);
    free_pool();
}

TEST_SIMULATED(pool, a_failed_or_late_create_frees_its_place)
{
    open_pool((co_pool_config){.max_resources = 1});
    create_error = -ECONNREFUSED;
    CHECK_EQUAL(acquire(CO_FOREVER), -ECONNREFUSED);
    callback_time = CO_MS(50);
    int64_t start = co_now();
    CHECK_EQUAL(acquire(co_after(CO_MS(20))), -ETIMEDOUT);
    CHECK(ms_since(start) == 20 && co_limit_get().ns == CO_FOREVER.ns);
    CHECK_EQUAL(acquire(CO_FOREVER), 1);
    release(1);
    free_pool();
}

TEST_SIMULATED(pool, checks_what_has_been_unused_for_long)
{
    open_pool((co_pool_config){.max_resources = 3, .check = check, .check_after = CO_MS(10)});
    for (int i = 1; i <= 3; i++)
        CHECK_EQUAL(acquire(CO_FOREVER), i);
    for (int i = 3; i; i--)
        release(i);
    unfit_up_to = 2;
    CHECK(acquire(CO_FOREVER) == 1 && !checks);
    release(1);
    co_sleep(CO_MS(11));
    CHECK(acquire(CO_FOREVER) == 3 && checks == 3 && destroyed == 2);
    release(3);
    free_pool();
}

TEST_SIMULATED(pool, an_acquirer_that_is_out_of_time_does_not_empty_it)
{
    open_pool((co_pool_config){.max_resources = 3, .check = check});
    for (int i = 1; i <= 3; i++)
        CHECK_EQUAL(acquire(CO_FOREVER), i);
    for (int i = 1; i <= 3; i++)
        release(i);
    callback_time = CO_MS(5);
    CHECK_EQUAL(acquire(co_after(CO_MS(1))), -ETIMEDOUT);
    CHECK(stats().idle == 2 && !stats().in_use);
    free_pool();
}

TEST_SIMULATED(pool, destroys_what_stays_unused)
{
    open_pool((co_pool_config){.max_resources = 2, .idle_timeout = CO_MS(100)});
    for (int round = 0; round < 4; round += 2) {
        CHECK(acquire(CO_FOREVER) == round + 1 && acquire(CO_FOREVER) == round + 2);
        release(round + 1);
        co_sleep(CO_MS(50));
        release(round + 2);
        co_sleep(CO_MS(49));
        CHECK_EQUAL(destroyed, round);
        co_sleep(CO_MS(2));
        CHECK_EQUAL(destroyed, round + 1);
        co_sleep(CO_MS(50));
        CHECK_EQUAL(destroyed, round + 2);
    }
    free_pool();
}

static void *use_later(void *unused)
{
    CHECK_EQUAL(co_sleep(CO_MS(1)), 0);
    release(acquire(CO_FOREVER));
    checks++;
    return unused;
}

Test(pool, its_task_does_not_hold_up_a_drain)
{
    const int workers[] = {1, 2, 8};
    open_pool((co_pool_config){.max_resources = 1, .idle_timeout = CO_SEC(3600)});
    for (int i = 0; i < 3; i++) {
        start_runtime(workers[i], CO_NO_SPARES);
        for (int round = 1; round <= 2; round++) {
            CHECK_EQUAL(co_go(use_later, NULL), 0);
            CHECK_EQUAL(co_drain(co_after(CO_SEC(30))), 0);
            CHECK(checks == 2 * i + round && stats().idle == 1);
        }
        stop_runtime();
    }
    free_pool();
}

TEST_SIMULATED(pool, its_task_ends_with_the_last_resource)
{
    co_stats with_reaper, after;
    open_pool((co_pool_config){.max_resources = 1, .idle_timeout = CO_SEC(3600)});
    release(acquire(CO_FOREVER));
    CHECK(!co_sleep(CO_MS(1)) && !co_stats_read(CO_ALL_WORKERS, &with_reaper));
    co_pool_discard(pool, AS_POINTER(acquire(CO_FOREVER)));
    CHECK(!co_sleep(CO_MS(1)) && !co_stats_read(CO_ALL_WORKERS, &after));
    CHECK_EQUAL(after.waiting, with_reaper.waiting - 1);
    free_pool();
}

Test(pool, a_release_starts_the_runtime_unless_that_has_been_stopped)
{
    open_pool((co_pool_config){.max_resources = 1, .idle_timeout = CO_SEC(3600)});
    release(acquire(CO_FOREVER));
    CHECK(co_worker_count() > 0);
    CHECK_EQUAL(acquire(CO_FOREVER), 1);
    stop_runtime();
    release(1);
    CHECK_EQUAL(co_worker_count(), 0);
    free_pool();
}

static void free_in_child(void)
{
    free_pool();
}

static void use_in_child(void)
{
    release(acquire(CO_FOREVER));
    CHECK(co_worker_count() > 0);
    CHECK_EQUAL(co_drain(CO_FOREVER), 0);
    co_pool_discard(pool, AS_POINTER(acquire(CO_FOREVER)));
    free_pool();
    stop_runtime();
}

Test(pool, a_child_of_fork_does_not_count_on_the_parents_task)
{
    const int workers[] = {1, 2, 8};
    for (int i = 0; i < 3; i++) {
        start_runtime(workers[i], CO_NO_SPARES);
        open_pool((co_pool_config){.max_resources = 1, .idle_timeout = CO_SEC(3600)});
        release(acquire(CO_FOREVER));
        CHECK_EQUAL(co_drain(CO_FOREVER), 0);
        cr_assert_str_empty(run_in_child(free_in_child, 0));
        cr_assert_str_empty(run_in_child(use_in_child, 0));
        free_pool();
        stop_runtime();
    }
}

static void *free_in_task(void *unused)
{
    co_cancel(co_self());
    free_pool();
    return unused;
}

TEST_EVERYWHERE(pool, closing_turns_waiters_away_and_freeing_waits_for_users)
{
    open_pool((co_pool_config){.max_resources = 1, .idle_timeout = CO_SEC(3600)});
    release(acquire(CO_FOREVER)); /* starts the task that waits out the timeout */
    CHECK_EQUAL(acquire(CO_FOREVER), 1);
    co_task *waiter = start_waiter();
    co_pool_close(pool);
    CHECK_EQUAL(join(waiter), -EPIPE);
    CHECK_EQUAL(acquire(CO_FOREVER), -EPIPE);
    co_task *freer = spawn(free_in_task, NULL);
    await_parked(freer);
    release(1);
    join(freer);
}

static void release_twice(void)
{
    open_pool((co_pool_config){.max_resources = 2});
    release(acquire(CO_FOREVER));
    release(1);
}

Test(pool, misuse_is_reported)
{
    const co_pool_config bad[] = {
        {.max_resources = 1},
        {.create = create},
        {.create = create, .max_resources = 1, .max_waiters = -2},
        {.create = create, .max_resources = 1, .idle_timeout = -1},
        {.create = create, .max_resources = 1, .check_after = -1},
        {.create = create, .max_resources = 1, .reserved[5] = 1},
    };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        CHECK_EQUAL(co_pool_new(&pool, &bad[i]), -EINVAL);
    CHECK_EQUAL(acquire(CO_FOREVER), -EINVAL);
    co_pool_free(NULL);
    CHECK(strstr(run_in_child(release_twice, SIGABRT), "more resources were given back"));
}
