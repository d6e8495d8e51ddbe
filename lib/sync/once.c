/* The word is 0, DONE, or the record of whoever has the turn to call. A call that fails hands the
 * turn to the oldest waiter. */
#include "sync/word.h"

#include <cogo/once.h>

#define WHAT "a once"

enum { DONE = 2, YOUR_TURN = 1 };

static void unguard(void *once, uint64_t state)
{
    word_unlock(once, state);
}

static int await_turn(co_once *once, _Atomic uint64_t *word, co_task *self, int64_t deadline)
{
    bool late = deadline_has_passed(deadline);
    uint64_t state = cogo_word_lock(word);
    if (!state) {
        word_unlock(word, (uintptr_t)self);
        return YOUR_TURN;
    }
    bool inside = state == (uintptr_t)self;
    if (state == DONE || inside || late) {
        word_unlock(word, state);
        return state == DONE ? 0 : inside ? -EDEADLK : -ETIMEDOUT;
    }
    check_object_wait(once, WHAT);
    wait_enqueue(self, &once->waiters, WAIT_ONCE, once, true);
    word_unlock(word, state);
    return word_park(self, once, &once->waiters, deadline, unguard);
}

static offer_recall recall;

static void end_turn(co_once *once, _Atomic uint64_t *word, bool succeeded)
{
    struct task_list claimed = {0};
    cogo_word_lock(word);
    if (succeeded)
        waitq_claim_all(&once->waiters, &claimed);
    while (once->waiters && !claimed.first) {
        co_task *heir = once->waiters->task;
        waitq_remove(&once->waiters, once->waiters);
        if (wait_claim(heir, YOUR_TURN))
            task_list_push(&claimed, heir);
    }
    word_unlock(word, succeeded ? DONE : (uintptr_t)claimed.first);
    if (succeeded)
        cogo_wait_wake_all(claimed);
    else
        word_wake_all(claimed, recall);
}

static bool recall(co_task *task)
{
    end_turn(offer_object(task), offer_object(task), false);
    return true;
}

int co_once_call(co_once *once, int (*fn)(void *arg), void *arg, co_deadline deadline)
{
    if (!once || !fn)
        return -EINVAL;
    _Atomic uint64_t *word = object_word(once, WHAT);
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    /* Acquire: pairs with the release in word_unlock. */
    if (likely(atomic_load_explicit(word, memory_order_acquire) == DONE)) {
        happens_after(once);
        return 0;
    }
    int outcome;
    do
        outcome = await_turn(once, word, self, wait_deadline(self, deadline));
    while (outcome == OFFER_RECALLED);
    if (outcome >= 0)
        happens_after(once);
    if (outcome != YOUR_TURN)
        return outcome;
    int error = fn(arg);
    happens_before(once);
    end_turn(once, word, !error);
    return error;
}
