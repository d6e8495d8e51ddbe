/* A waiter is queued before it unlocks the mutex, so whoever changes the condition finds it. */
#include "sync/word.h"

#include <cogo/cond.h>

#define WHAT "a condition variable"

static void unguard(void *cond, uint64_t state)
{
    word_unlock_queued(cond, state, ((co_cond *)cond)->waiters);
}

int co_cond_wait(co_cond *cond, co_mutex *mutex, co_deadline deadline)
{
    if (!cond || !mutex)
        return -EINVAL;
    check_object_wait(cond, WHAT);
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    int64_t until = wait_deadline(self, deadline);
    if (deadline_has_passed(until))
        return -ETIMEDOUT;
    uint64_t state = cogo_word_lock(object_word(cond, WHAT));
    wait_enqueue(self, &cond->waiters, WAIT_CONDITION, cond, true);
    unguard(cond, state);
    co_mutex_unlock(mutex);
    int outcome = word_park(self, cond, &cond->waiters, until, unguard);
    co_mutex_lock(mutex);
    return outcome;
}

static offer_recall recall;

static void notify(co_cond *cond, bool all)
{
    _Atomic uint64_t *word = object_word(cond, WHAT);
    if (!load_relaxed(word))
        return;
    struct task_list claimed = {0};
    uint64_t state = cogo_word_lock(word);
    for (struct cogo_waiter *waiter;
         (all || !claimed.first) && (waiter = waitq_claim(&cond->waiters));)
        task_list_push(&claimed, waiter->task);
    bool others_wait = cond->waiters != NULL;
    unguard(cond, state);
    if (others_wait)
        word_wake_all(claimed, recall);
    else
        cogo_wait_wake_all(claimed);
}

/* The task stays woken, since it would have missed any signal that came in the meantime. */
static bool recall(co_task *task)
{
    notify(offer_object(task), false);
    return false;
}

void co_cond_signal(co_cond *cond)
{
    notify(cond, false);
}

void co_cond_broadcast(co_cond *cond)
{
    notify(cond, true);
}
