/* Timers and tickers. */
#include "support.h"

static co_timer *timer;

TEST_EVERYWHERE(timer, ticks_once_and_not_early)
{
    co_deadline when = co_after(CO_MS(1));
    timer = co_timer_new(when);
    int64_t tick;
    CHECK_EQUAL(co_timer_wait(timer, &tick, CO_FOREVER), 0);
    CHECK(tick == when.ns && co_now() >= tick);
    CHECK_EQUAL(co_timer_wait(timer, NULL, co_after(CO_US(300))), -ETIMEDOUT);
    CHECK_EQUAL(co_timer_stop(timer), 0);
    co_timer_free(timer);
}

TEST_EVERYWHERE(timer, leaves_no_stale_tick)
{
    timer = co_ticker_new(1);
    co_sleep(CO_US(10));
    CHECK_EQUAL(co_timer_stop(timer), 1);
    CHECK_EQUAL(co_timer_wait(timer, NULL, CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(co_timer_reset(timer, CO_NOWAIT), 0);
    CHECK_EQUAL(co_ticker_reset(timer, INT64_MAX - 1), 1);
    CHECK_EQUAL(co_timer_wait(timer, NULL, CO_NOWAIT), -ETIMEDOUT);
    CHECK(co_ticker_reset(timer, 0) == -EINVAL && !co_ticker_new(-1));
    co_timer_free(timer);
}

static void *await_tick(void *by_select)
{
    int64_t tick = 0;
    co_case only = co_case_timer(timer, &tick);
    int error =
        by_select ? co_select(&only, 1, CO_FOREVER) : co_timer_wait(timer, &tick, CO_FOREVER);
    CHECK(error || co_now() >= tick);
    return AS_POINTER(error ? error : tick);
}

TEST_EVERYWHERE(timer, a_reset_reaches_those_who_wait)
{
    for (int by_select = 0; by_select < 2; by_select++) {
        timer = co_timer_new(co_after(CO_SEC(3600)));
        co_task *waiter = spawn(await_tick, AS_POINTER(by_select));
        await_parked(waiter);
        co_deadline when = co_after(CO_US(300));
        CHECK_EQUAL(co_timer_reset(timer, when), 1);
        CHECK_EQUAL(join(waiter), when.ns);

        await_parked(waiter = spawn(await_tick, AS_POINTER(by_select)));
        co_cancel(waiter);
        CHECK_EQUAL(join(waiter), -ECANCELED);
        co_timer_free(timer);
    }
}

TEST_EVERYWHERE(ticker, stays_on_its_grid_and_drops_what_was_missed)
{
    const int64_t period = CO_US(333);
    timer = co_ticker_new(period);
    int64_t previous = AS_NUMBER(await_tick(NULL));
    for (int i = 0; i < 8; i++) {
        co_sleep(i % 4 * period);
        int64_t before = co_now();
        int64_t tick = AS_NUMBER(await_tick(AS_POINTER(i % 2)));
        CHECK(tick > previous && (tick - previous) % period == 0 && tick > before - period);
        previous = tick;
    }
    co_timer_free(timer);
}
