/* A token bucket with a queue. Only the first waiter sets a timer, for the moment at which its
 * tokens will be there. Whoever then holds the lock serves all that can be served, and wakes the
 * new first waiter so that it sets its own. A pinned waiter may be kept from that by a hog, so
 * each one behind it also sets a timer, for the latest moment at which its own turn can come. That
 * moment draws nearer when others give up. To tell everybody each time would cost too much, so they
 * are told once an eighth as many tokens have been given up as are still wanted.
 *
 * While anybody waits, the bucket fills beyond its burst: those tokens are owed to the waiters, and
 * a late timer must not lower the rate.
 *
 * A waiter keeps its place in the queue from one park to the next. No claim can be stale, because
 * the task waits for nothing else in between. */
#include "base/memory.h"
#include "sched/operations.h"
#include "sched/wait.h"

#include <cogo/rate.h>

#include <float.h>

struct co_rate {
    struct spinlock lock; /* guards the rest */
    double per_second;
    int burst;
    double tokens;
    int64_t filled_at;
    struct cogo_waiter *waiters; /* a waiter's flags are its count; off the queue, it is served */
    struct cogo_waiter *timing;  /* the waiter that knows that it is first */
    int64_t granted, owed;       /* the tokens that waiters have had, and those that they want */
    int64_t pinned_through;      /* no waiter is pinned once so many have been granted */
    int64_t given_up;            /* tokens, since the waiters were last told their places */
    int64_t counted_from;        /* a waiter's data, unless 0, is its place beyond this */
};

enum { GIVEN_UP_SHARE = 8 };

static bool is_valid(double per_second, int burst)
{
    return per_second >= 0 && per_second <= DBL_MAX && burst > 0;
}

/* Brings the bucket up to date, and adds the waiters that must be woken to `claimed`. */
static void serve(co_rate *rate, struct task_list *claimed)
{
    int64_t now = clock_now();
    if (now > rate->filled_at)
        rate->tokens += (double)(now - rate->filled_at) * rate->per_second / SECOND;
    rate->filled_at = now;
    for (struct cogo_waiter *first; (first = rate->waiters);) {
        bool served = first->flags <= rate->tokens;
        if ((served || first != rate->timing) && wait_claim(first->task, 0))
            task_list_push(claimed, first->task);
        rate->timing = served ? NULL : first;
        if (!served)
            return;
        rate->tokens -= first->flags;
        rate->granted += first->flags;
        rate->owed -= first->flags;
        waitq_remove(&rate->waiters, first);
    }
    if (rate->tokens > rate->burst)
        rate->tokens = rate->burst;
}

static void unlock_and_wake(co_rate *rate, struct task_list claimed)
{
    spin_unlock(&rate->lock);
    cogo_wait_wake_all(claimed);
}

/* When there will be `count` tokens, which is more than there are. */
static int64_t due(const co_rate *rate, int64_t count)
{
    if (rate->per_second <= 0)
        return NEVER;
    double ns = ((double)count - rate->tokens) * SECOND / rate->per_second;
    return ns < (double)(NEVER / 2) ? rate->filled_at + (int64_t)ns + 1 : NEVER;
}

/* Under the lock. Returns 0, -EBUSY or -EINVAL. */
static int try_take(co_rate *rate, int count, struct task_list *claimed)
{
    if (count < 0 || count > rate->burst)
        return -EINVAL;
    serve(rate, claimed);
    if (rate->waiters || count > rate->tokens)
        return -EBUSY;
    rate->tokens -= count;
    return 0;
}

static bool may_have_pinned_waiters(const co_rate *rate)
{
    return rate->pinned_through > rate->granted;
}

/* Tells the waiters their places, and wakes them to set their timers anew. */
static void claim_all(co_rate *rate, struct task_list *claimed)
{
    uint64_t place = 0;
    for (struct cogo_waiter *waiter = rate->waiters; waiter;) {
        place += (uint64_t)waiter->flags;
        waiter->data = place == (uintptr_t)place ? (void *)(uintptr_t)place : NULL;
        if (wait_claim(waiter->task, 0))
            task_list_push(claimed, waiter->task);
        waiter = waiter->next == rate->waiters ? NULL : waiter->next;
    }
    rate->counted_from = rate->granted;
    rate->given_up = 0;
}

static void give_up(co_rate *rate, struct cogo_waiter *waiter, struct task_list *claimed)
{
    waitq_remove(&rate->waiters, waiter);
    rate->owed -= waiter->flags;
    rate->given_up += waiter->flags;
    rate->pinned_through = earlier(rate->pinned_through, rate->granted + rate->owed);
    if (rate->timing == waiter)
        rate->timing = NULL;
    serve(rate, claimed);
    if (may_have_pinned_waiters(rate) && rate->given_up >= rate->owed / GIVEN_UP_SHARE)
        claim_all(rate, claimed);
}

/* Called with the lock, which it drops. */
static int await_tokens(co_rate *rate, co_task *self, int count, int64_t deadline,
                        struct task_list claimed)
{
    struct cogo_waiter *waiter = wait_enqueue(self, &rate->waiters, WAIT_SEMAPHORE, rate, true);
    waiter->flags = count;
    waiter->data = NULL;
    bool is_behind_pinned = may_have_pinned_waiters(rate);
    rate->owed += count;
    int64_t through = rate->granted + rate->owed;
    if (task_is_pinned(self))
        rate->pinned_through = through;
    for (;;) {
        int64_t until = deadline;
        if (rate->waiters == waiter) {
            rate->timing = waiter;
            until = earlier(deadline, due(rate, count));
        } else if (is_behind_pinned) {
            until = earlier(deadline, due(rate, through - rate->granted));
        }
        unlock_and_wake(rate, claimed);
        int error = cogo_wait_park(self, until);
        if (error == -ETIMEDOUT && until < deadline)
            error = 0;

        claimed = (struct task_list){0};
        spin_lock(&rate->lock);
        if (error != -ECANCELED)
            serve(rate, &claimed);
        if (!waiter->next) {
            unlock_and_wake(rate, claimed);
            return 0;
        }
        if (error) {
            give_up(rate, waiter, &claimed);
            unlock_and_wake(rate, claimed);
            return error;
        }
        if (waiter->data)
            through = rate->counted_from + (int64_t)(uintptr_t)waiter->data;
        wait_begin(self, WAIT_SEMAPHORE, rate, true);
    }
}

int co_rate_acquire(co_rate *rate, int count, co_deadline deadline)
{
    if (!rate)
        return -EINVAL;
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    int64_t until = wait_deadline(self, deadline);
    struct task_list claimed = {0};
    spin_lock(&rate->lock);
    int error = try_take(rate, count, &claimed);
    if (error == -EBUSY && until > rate->filled_at)
        return await_tokens(rate, self, count, until, claimed);
    unlock_and_wake(rate, claimed);
    return error == -EBUSY ? -ETIMEDOUT : error;
}

int co_rate_tryacquire(co_rate *rate, int count)
{
    if (!rate)
        return -EINVAL;
    struct task_list claimed = {0};
    spin_lock(&rate->lock);
    int error = try_take(rate, count, &claimed);
    unlock_and_wake(rate, claimed);
    return error;
}

int co_rate_set(co_rate *rate, double per_second, int burst)
{
    if (!rate || !is_valid(per_second, burst))
        return -EINVAL;
    struct task_list claimed = {0};
    spin_lock(&rate->lock);
    serve(rate, &claimed);
    rate->per_second = per_second;
    rate->burst = burst;
    rate->timing = NULL;
    serve(rate, &claimed);
    if (may_have_pinned_waiters(rate))
        claim_all(rate, &claimed);
    unlock_and_wake(rate, claimed);
    return 0;
}

int co_rate_new(co_rate **rate, double per_second, int burst)
{
    if (!rate || !is_valid(per_second, burst))
        return -EINVAL;
    *rate = cogo_alloc(sizeof **rate);
    if (!*rate)
        return -ENOMEM;
    **rate = (co_rate){
        .per_second = per_second, .burst = burst, .tokens = burst, .filled_at = clock_now()};
    return 0;
}

void co_rate_free(co_rate *rate)
{
    if (rate && rate->waiters)
        cogo_fatal(wait_self(), "a rate limiter was freed while it is waited on");
    cogo_free(rate);
}
