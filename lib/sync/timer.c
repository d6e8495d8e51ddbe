#include "sync/timer.h"

#include "base/memory.h"

static co_timer *make(co_deadline when, int64_t period)
{
    co_timer *timer = cogo_alloc(sizeof *timer);
    if (timer)
        *timer = (co_timer){.due = when.ns, .period = period};
    return timer;
}

co_timer *co_timer_new(co_deadline when)
{
    return make(when, 0);
}

co_timer *co_ticker_new(int64_t period)
{
    return period > 0 ? make(co_after(period), period) : NULL;
}

void co_timer_free(co_timer *timer)
{
    if (timer && unlikely(timer->waiters))
        cogo_fatal(wait_self(), "a timer was freed while it is waited on");
    cogo_free(timer);
}

int cogo_timer_try(co_timer *timer, int64_t *tick)
{
    int64_t now = timer->due == NEVER ? 0 : clock_now();
    if (timer->due > now)
        return -EAGAIN;
    happens_after(timer);
    int64_t period = timer->period;
    int64_t latest = period ? now - (now - timer->due) % period : timer->due;
    timer->due = period && period < NEVER - latest ? latest + period : NEVER;
    if (tick)
        *tick = latest;
    return 0;
}

int co_timer_wait(co_timer *timer, int64_t *tick, co_deadline deadline)
{
    if (!timer)
        return -EINVAL;
    for (co_task *self; (self = wait_gate());) {
        int64_t until = wait_deadline(self, deadline);
        bool late = deadline_has_passed(until);
        spin_lock(&timer->lock);
        int error = cogo_timer_try(timer, tick);
        if (!error || late) {
            spin_unlock(&timer->lock);
            return error ? -ETIMEDOUT : 0;
        }
        until = earlier(until, timer->due);
        wait_enqueue(self, &timer->waiters, WAIT_TIMER, timer, true);
        spin_unlock(&timer->lock);
        int outcome = cogo_wait_park(self, until);
        spin_lock(&timer->lock);
        waitq_remove(&timer->waiters, &self->waiter);
        spin_unlock(&timer->lock);
        if (outcome && outcome != -ETIMEDOUT)
            return outcome;
    }
    return -ECANCELED;
}

static int set(co_timer *timer, co_deadline when, int64_t period)
{
    if (!timer)
        return -EINVAL;
    struct task_list claimed = {0};
    happens_before(timer);
    spin_lock(&timer->lock);
    bool was_set = timer->due != NEVER;
    if (when.ns < timer->due)
        waitq_claim_all(&timer->waiters, &claimed);
    timer->due = when.ns;
    timer->period = period;
    spin_unlock(&timer->lock);
    cogo_wait_wake_all(claimed);
    return was_set;
}

int co_timer_reset(co_timer *timer, co_deadline when)
{
    return set(timer, when, 0);
}

int co_ticker_reset(co_timer *timer, int64_t period)
{
    return period > 0 ? set(timer, co_after(period), period) : -EINVAL;
}

int co_timer_stop(co_timer *timer)
{
    return set(timer, CO_FOREVER, 0);
}
