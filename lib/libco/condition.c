/* libco's conditions, which take no mutex. Any thread or task may use one. */
#include "libco/coroutine.h"

struct stCoCond_t {
    struct spinlock lock;
    /* The owner, and each wait: one that has timed out comes back to withdraw. */
    size_t users;
    struct cogo_waiter *waiters;
};

stCoCond_t *co_cond_alloc(void)
{
    stCoCond_t *cond = cogo_alloc(sizeof *cond);
    if (cond)
        *cond = (stCoCond_t){.users = 1};
    return cond;
}

static void stop_using(stCoCond_t *cond, struct cogo_waiter *waiter)
{
    spin_lock(&cond->lock);
    if (waiter)
        waitq_remove(&cond->waiters, waiter);
    happens_before(cond);
    bool last = !--cond->users;
    spin_unlock(&cond->lock);
    if (last) {
        happens_after(cond);
        cogo_free(cond);
    }
}

int co_cond_free(stCoCond_t *cond)
{
    if (cond)
        stop_using(cond, NULL);
    return 0;
}

static int wake_waiters(stCoCond_t *cond, bool all)
{
    if (!cond)
        return -EINVAL;
    struct task_list claimed = {0};
    spin_lock(&cond->lock);
    for (struct cogo_waiter *waiter;
         (all || !claimed.first) && (waiter = waitq_claim(&cond->waiters));)
        task_list_push(&claimed, waiter->task);
    spin_unlock(&cond->lock);
    cogo_wait_wake_all(claimed);
    return 0;
}

int libco_cond_signal(stCoCond_t *cond)
{
    return wake_waiters(cond, false);
}

int libco_cond_broadcast(stCoCond_t *cond)
{
    return wake_waiters(cond, true);
}

int co_cond_timedwait(stCoCond_t *cond, int timeout_ms)
{
    if (!cond)
        return -EINVAL;
    int64_t deadline = timeout_ms > 0 ? clock_now() + timeout_ms * MILLISECOND : NEVER;
    co_task *self = wait_self();
    hook_pin(self);
    spin_lock(&cond->lock);
    cond->users++;
    struct cogo_waiter *waiter = wait_enqueue(self, &cond->waiters, WAIT_CONDITION, cond, false);
    spin_unlock(&cond->lock);
    int outcome = cogo_libco_park(self, deadline);
    /* A signal that has reached a coroutine which is being released goes to the next. */
    if (load_relaxed(&hooks_of(self)->diversions) & DIVERT_END && !outcome)
        wake_waiters(cond, false);
    stop_using(cond, waiter);
    hook_unpin(self);
    return outcome == -ENOMEM ? outcome : 0;
}
