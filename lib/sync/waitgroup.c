/* The word holds the count above two flags, so that reaching zero is the last touch of the group.
 */
#include "sched/wait.h"

#include <cogo/waitgroup.h>

enum { WAITED_ON = 2, ONE = 4 };

static _Atomic uint64_t *word_of(co_waitgroup *group)
{
    if (unlikely(!group))
        cogo_fatal(wait_self(), "a wait group is NULL");
    check_object_use(group, "a wait group");
    return (_Atomic uint64_t *)&group->word;
}

static uint64_t plus(uint64_t state, int count)
{
    state += (uint64_t)((int64_t)count * ONE);
    if (unlikely((int64_t)state < 0))
        cogo_fatal(wait_self(), "a wait group's count is negative");
    return state;
}

static NOINLINE void add_under_guard(co_waitgroup *group, _Atomic uint64_t *word, int count)
{
    struct task_list claimed = {0};
    uint64_t state = plus(cogo_word_lock(word), count);
    if (state < ONE) {
        waitq_claim_all(&group->waiters, &claimed);
        state = 0;
    }
    word_unlock(word, state);
    cogo_wait_wake_all(claimed);
}

ALWAYS_INLINE void add(co_waitgroup *group, int count)
{
    _Atomic uint64_t *word = word_of(group);
    if (count < 0)
        happens_before(group);
    uint64_t state = load_relaxed(word);
    while (likely(!(state & WORD_GUARD) && plus(state, count) != WAITED_ON)) {
        /* Release: pairs with the acquires in co_waitgroup_wait and cogo_word_lock. */
        if (atomic_compare_exchange_weak_explicit(word, &state, plus(state, count),
                                                  memory_order_release, memory_order_relaxed))
            return;
    }
    add_under_guard(group, word, count);
}

void co_waitgroup_add(co_waitgroup *group, int count)
{
    add(group, count);
}

void co_waitgroup_done(co_waitgroup *group)
{
    add(group, -1);
}

ALWAYS_INLINE int await_zero(co_waitgroup *group, co_deadline deadline)
{
    _Atomic uint64_t *word = word_of(group);
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    /* Acquire: pairs with the releases in add and word_unlock. */
    if (!atomic_load_explicit(word, memory_order_acquire))
        return 0;
    int64_t until = wait_deadline(self, deadline);
    bool late = deadline_has_passed(until);
    uint64_t state = cogo_word_lock(word);
    if (state < ONE || late) {
        word_unlock(word, state);
        return state < ONE ? 0 : -ETIMEDOUT;
    }
    check_object_wait(group, "a wait group");
    wait_enqueue(self, &group->waiters, WAIT_GROUP, group, true);
    word_unlock(word, state | WAITED_ON);
    int outcome = cogo_wait_park(self, until);
    if (outcome < 0) {
        state = cogo_word_lock(word);
        waitq_remove(&group->waiters, &self->waiter);
        word_unlock(word, group->waiters ? state : state & ~(uint64_t)WAITED_ON);
    }
    return outcome;
}

int co_waitgroup_wait(co_waitgroup *group, co_deadline deadline)
{
    int error = group ? await_zero(group, deadline) : -EINVAL;
    if (!error)
        happens_after(group);
    return error;
}
