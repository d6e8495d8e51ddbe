/* The clock, and waiting for it. */
#include "sched/wait.h"

int64_t co_now(void)
{
    return clock_now();
}

co_deadline co_after(int64_t ns)
{
    int64_t now = clock_now();
    return (co_deadline){ns > NEVER - now ? NEVER : now + ns};
}

static int sleep_until(int64_t wanted, int64_t now)
{
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    if (wanted <= now) {
        co_gosched();
        return 0;
    }
    int64_t deadline = wait_deadline(self, (co_deadline){wanted});
    wait_begin(self, WAIT_SLEEP, NULL, true);
    int outcome = cogo_wait_park(self, deadline);
    return outcome == -ETIMEDOUT && deadline == wanted ? 0 : outcome;
}

int co_sleep_until(co_deadline deadline)
{
    return sleep_until(deadline.ns, clock_now());
}

int co_sleep(int64_t ns)
{
    return sleep_until(ns > 0 ? co_after(ns).ns : 0, 0);
}
