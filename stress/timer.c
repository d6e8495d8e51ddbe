/* Resets race waits, selects, deadlines and cancellation. Each setting of the timer is either taken
 * by one waiter, not early, or reported as dropped by the next reset. */
#include "crowd.h"

static co_timer *timer;

static int take_tick(co_timer *from, co_deadline deadline, uint64_t *random)
{
    int64_t tick = INT64_MAX;
    co_case only = co_case_timer(from, &tick);
    int result = random_below(random, 2) ? co_timer_wait(from, &tick, deadline)
                                         : co_select(&only, 1, deadline);
    CHECK_EQUAL(tick <= co_now(), succeeded(result));
    return !result;
}

/* Returns its settings, less the ticks that it took or dropped. */
static void *set_and_wait(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    long balance = 0;
    for (int i = 0; i < 20; i++) {
        co_deadline moment = co_after((int64_t)random_below(&random, 200000));
        if (random_below(&random, 2))
            balance -= take_tick(timer, moment, &random);
        else
            balance += random_below(&random, 4) ? 1 - co_timer_reset(timer, moment)
                                                : -co_timer_stop(timer);
    }
    return AS_POINTER(balance);
}

static void *wait_and_free(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    while (!take_tick(timer, random_deadline(&random), &random))
        continue;
    co_timer_free(timer);
    return NULL;
}

void stress_round(uint64_t *random)
{
    timer = co_timer_new(CO_FOREVER);
    long balance = run_crowd(random, set_and_wait);
    CHECK_EQUAL(balance, co_timer_stop(timer));
    co_task *last = stress_spawn(random, wait_and_free, random_seed(random));
    random_pause(random);
    co_timer_reset(timer, co_after((int64_t)random_below(random, 20000)));
    stress_join(last);
}
