/* What the embeddable objects share: a word of state under WORD_GUARD, and a wait queue. */
#pragma once

#include "sched/offer.h"

/* Set while there may be waiters. It keeps the lock-free paths from overtaking them. */
enum { WORD_QUEUED = 2, WORD_CONTENDED = WORD_GUARD | WORD_QUEUED };

/* The word that an object starts with. `what` names the object: "a semaphore". */
static inline _Atomic uint64_t *object_word(void *object, const char *what)
{
    if (unlikely(!object))
        cogo_fatal(wait_self(), "a lock or a condition variable is NULL");
    check_object_use(object, what);
    return object;
}

static inline void word_unlock_queued(_Atomic uint64_t *word, uint64_t state, bool queued)
{
    word_unlock(word, queued ? state | WORD_QUEUED : state & ~(uint64_t)WORD_QUEUED);
}

/* A step of a lock-free path. On failure it updates *state. */
static inline bool word_change(_Atomic uint64_t *word, uint64_t *state, uint64_t wanted)
{
    /* Acq_rel: pairs with itself, with cogo_word_lock and with word_unlock. */
    return atomic_compare_exchange_weak_explicit(word, state, wanted, memory_order_acq_rel,
                                                 memory_order_relaxed);
}

/* Wakes claimed tasks, each of which has been given something that `recall` can take back. */
static inline void word_wake_all(struct task_list claimed, offer_recall *recall)
{
    for (co_task *task; (task = task_list_pop(&claimed));) {
        offer_make(task, recall);
        cogo_wait_wake(task);
    }
}

/* Parks a caller that has queued its own waiter, as offer_park does. If the wait fails, this takes
 * the waiter off again, and `settle` then gets the locked word's state and must unlock it. */
static inline int word_park(co_task *self, void *object, struct cogo_waiter **queue,
                            int64_t deadline, void (*settle)(void *object, uint64_t state))
{
    int outcome = offer_park(self, deadline);
    if (outcome < 0) {
        uint64_t state = cogo_word_lock(object);
        waitq_remove(queue, &self->waiter);
        settle(object, state);
    }
    return outcome;
}
