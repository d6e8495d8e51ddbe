/* Rate limiters. */
#include "simulated.h"

#include <math.h>

static co_rate *rate;
static int64_t start;

/* Starts with no tokens. */
static void open_rate(double per_second, int burst)
{
    CHECK_EQUAL(co_rate_new(&rate, per_second, burst), 0);
    CHECK_EQUAL(co_rate_tryacquire(rate, burst), 0);
    start = co_now();
}

/* Returns the error, or the milliseconds since the start. */
static void *acquire(void *count)
{
    int error = co_rate_acquire(rate, (int)AS_NUMBER(count), CO_FOREVER);
    return AS_POINTER(error ? error : ms_since(start));
}

static co_task *start_waiter(int count)
{
    co_task *task = spawn(acquire, AS_POINTER(count));
    await_parked(task);
    return task;
}

TEST_SIMULATED(rate, fills_steadily_up_to_its_burst)
{
    open_rate(100, 5);
    CHECK_EQUAL(co_rate_tryacquire(rate, 1), -EBUSY);
    CHECK_EQUAL(co_rate_acquire(rate, 1, CO_NOWAIT), -ETIMEDOUT);
    for (int i = 1; i <= 50; i++)
        CHECK_EQUAL(acquire(AS_POINTER(1)), 10 * i);
    co_sleep(CO_SEC(60));
    CHECK_EQUAL(co_rate_tryacquire(rate, 5), 0);
    CHECK_EQUAL(co_rate_tryacquire(rate, 1), -EBUSY);
    co_rate_free(rate);

    open_rate(0.25, 1);
    CHECK_EQUAL(acquire(AS_POINTER(1)), 4000);
    co_rate_free(rate);
}

TEST_SIMULATED(rate, small_requests_do_not_pass_a_large_one)
{
    open_rate(100, 5);
    co_task *large = start_waiter(5);
    co_task *small = start_waiter(1);
    co_sleep(CO_MS(30));
    CHECK_EQUAL(co_rate_tryacquire(rate, 1), -EBUSY);
    CHECK_EQUAL(join(large), 50);
    CHECK_EQUAL(join(small), 60);
    co_rate_free(rate);
}

TEST_SIMULATED(rate, a_waiter_that_gives_up_takes_nothing_and_holds_nobody_up)
{
    open_rate(100, 5);
    CHECK_EQUAL(co_rate_acquire(rate, 5, co_after(CO_MS(10))), -ETIMEDOUT);
    co_task *large = start_waiter(5);
    co_task *next = start_waiter(3);
    co_cancel(large);
    CHECK_EQUAL(join(large), -ECANCELED);
    CHECK_EQUAL(join(next), 30);
    co_rate_free(rate);
}

TEST_SIMULATED(rate, a_new_rate_applies_to_present_waiters)
{
    open_rate(0, 5);
    co_task *waiter = start_waiter(5);
    co_sleep_until((co_deadline){start + CO_SEC(1)});
    CHECK_EQUAL(co_rate_set(rate, 1000, 1), 0);
    CHECK_EQUAL(join(waiter), 1005);
    CHECK_EQUAL(co_rate_tryacquire(rate, 2), -EINVAL);
    co_rate_free(rate);
}

TEST_EVERYWHERE(rate, never_gives_more_than_its_rate)
{
    int64_t before = co_now();
    open_rate(10000, 2);
    co_task *tasks[20];
    for (int i = 0; i < 20; i++)
        tasks[i] = spawn(acquire, AS_POINTER(2));
    CHECK(AS_NUMBER(acquire(AS_POINTER(1))) >= 0);
    for (int i = 0; i < 20; i++)
        CHECK(join(tasks[i]) >= 0);
    CHECK(co_now() - before >= CO_US(4100));
    co_rate_free(rate);
}

Test(rate, refuses_bad_arguments)
{
    const double bad[] = {-1, NAN, INFINITY};
    for (int i = 0; i < 3; i++)
        CHECK_EQUAL(co_rate_new(&rate, bad[i], 1), -EINVAL);
    CHECK_EQUAL(co_rate_new(&rate, 1, 0), -EINVAL);
    CHECK_EQUAL(co_rate_acquire(NULL, 1, CO_FOREVER), -EINVAL);
    open_rate(1, 2);
    CHECK_EQUAL(co_rate_acquire(rate, 3, CO_FOREVER), -EINVAL);
    CHECK_EQUAL(co_rate_tryacquire(rate, -1), -EINVAL);
    CHECK_EQUAL(co_rate_set(rate, NAN, 1), -EINVAL);
    co_rate_free(rate);
}
