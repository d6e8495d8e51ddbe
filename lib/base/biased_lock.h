/* A spinlock that is biased (bias.h) towards a worker that takes it many times in a row. As with a
 * spinlock, the next thread to lock may free it. */
#pragma once

#include "base/bias.h"

enum { STREAK_FOR_BIAS = CHAOS_BUILD ? 3 : 4096 };

/* Valid when zeroed. All fields change under the spinlock. */
struct biased_lock {
    struct spinlock spinlock;
    uint8_t last_user; /* a holder's number */
    uint16_t streak;
    _Atomic(struct bias_holder *) holder; /* NULL, or the last user */
};

COLD void cogo_biased_lock_revoke(struct biased_lock *lock);
COLD void cogo_biased_lock_end_streak(struct biased_lock *lock);

/* For a caller that has taken the spinlock itself, and will release that. It has the lock only once
 * this has returned. */
ALWAYS_INLINE void biased_lock_claim(struct biased_lock *lock, const struct bias_holder *self)
{
    if (lock->last_user != self->number) {
        if (unlikely(load_relaxed(&lock->holder)))
            cogo_biased_lock_revoke(lock);
        lock->last_user = self->number;
        lock->streak = 0;
    } else if (unlikely(++lock->streak == STREAK_FOR_BIAS)) {
        cogo_biased_lock_end_streak(lock);
    }
}

/* Takes the lock if the caller has its bias. Then bias_leave unlocks too. */
ALWAYS_INLINE bool biased_lock_enter(struct biased_lock *lock, struct bias_holder *self)
{
    if (load_relaxed(&lock->holder) != self || !bias_enter(self, lock))
        return false;
    /* Acquire: keeps the section after this look. Only we can have named ourselves. */
    if (likely(atomic_load_explicit(&lock->holder, memory_order_acquire) == self))
        return true;
    bias_leave(self);
    return false;
}

ALWAYS_INLINE void biased_lock(struct biased_lock *lock, struct bias_holder *self)
{
    if (!biased_lock_enter(lock, self)) {
        spin_lock(&lock->spinlock);
        biased_lock_claim(lock, self);
    }
}

ALWAYS_INLINE void biased_unlock(struct biased_lock *lock, struct bias_holder *self)
{
    if (load_relaxed(&self->inside) == lock)
        bias_leave(self);
    else
        spin_unlock(&lock->spinlock);
}
