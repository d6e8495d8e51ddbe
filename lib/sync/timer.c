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

enum { WANTS_TICK = 1, KEEPS_TIME = GROUP_MARK };

int64_t cogo_timer_add_waiter(co_timer *timer, struct cogo_waiter *waiter, bool keeps_time)
{
    int group = group_of(waiter->task, WANTS_TICK);
    if (keeps_time)
        groupq_push_first(&timer->waiters, waiter, group);
    else if (!groupq_push(&timer->waiters, waiter, group))
        return NEVER;
    waiter->flags |= KEEPS_TIME;
    return timer->due;
}

bool cogo_timer_remove_waiter(co_timer *timer, struct cogo_waiter *waiter)
{
    bool was_chosen = !waiter->next;
    groupq_remove(&timer->waiters, waiter);
    return was_chosen || waiter->flags & KEEPS_TIME;
}

void cogo_timer_hand_over(co_timer *timer, co_task *self)
{
    struct task_list claimed = {0};
    spin_lock(&timer->lock);
    struct cogo_waiter *first = groupq_first(timer->waiters, group_of(self, WANTS_TICK));
    if (first && !(first->flags & KEEPS_TIME))
        groupq_claim_one(&timer->waiters, first, &claimed);
    spin_unlock(&timer->lock);
    cogo_wait_wake_all(claimed);
}

static int await_tick(co_timer *timer, int64_t *tick, co_deadline deadline, bool *keeps_time)
{
    for (co_task *self; (self = wait_gate());) {
        int64_t until = wait_deadline(self, deadline);
        bool late = deadline_has_passed(until);
        spin_lock(&timer->lock);
        int error = cogo_timer_try(timer, tick);
        if (!error || late) {
            spin_unlock(&timer->lock);
            return error ? -ETIMEDOUT : 0;
        }
        self->waiter.task = self;
        self->waiter.outcome = 0;
        wait_begin(self, WAIT_TIMER, timer, true);
        until = earlier(until, cogo_timer_add_waiter(timer, &self->waiter, *keeps_time));
        spin_unlock(&timer->lock);
        int outcome = cogo_wait_park(self, until);
        spin_lock(&timer->lock);
        *keeps_time = cogo_timer_remove_waiter(timer, &self->waiter);
        spin_unlock(&timer->lock);
        if (outcome && outcome != -ETIMEDOUT)
            return outcome;
    }
    return -ECANCELED;
}

int co_timer_wait(co_timer *timer, int64_t *tick, co_deadline deadline)
{
    if (!timer)
        return -EINVAL;
    bool keeps_time = false;
    int result = await_tick(timer, tick, deadline, &keeps_time);
    if (keeps_time)
        cogo_timer_hand_over(timer, wait_self());
    return result;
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
        groupq_claim_each(&timer->waiters, WANTS_TICK, &claimed);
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
