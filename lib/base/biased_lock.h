/* A spinlock that is biased (bias.h) towards a worker that takes it many times in a row. Each call
 * takes the caller's number as a holder. As with a spinlock, the next thread to lock may free it.
 */
#pragma once

#include "base/bias.h"

enum { STREAK_FOR_BIAS = CHAOS_BUILD ? 3 : 4096 };

/* Valid when zeroed. All fields change under the spinlock. */
struct biased_lock {
    struct spinlock spinlock;
    _Atomic uint8_t holder; /* NO_HOLDER, or the same as last_user */
    uint8_t last_user;
    uint16_t streak;
};

COLD void cogo_biased_lock_revoke(struct biased_lock *lock);
COLD void cogo_biased_lock_end_streak(struct biased_lock *lock);

/* For a caller that has taken the spinlock itself, and will release that. It has the lock only once
 * this has returned. */
ALWAYS_INLINE void biased_lock_claim(struct biased_lock *lock, uint8_t self)
{
    if (lock->last_user != self) {
        if (unlikely(load_relaxed(&lock->holder)))
            cogo_biased_lock_revoke(lock);
        lock->last_user = self;
        lock->streak = 0;
    } else if (unlikely(++lock->streak == STREAK_FOR_BIAS)) {
        cogo_biased_lock_end_streak(lock);
    }
}

ALWAYS_INLINE void biased_lock(struct biased_lock *lock, uint8_t self)
{
    uint8_t holder = load_relaxed(&lock->holder);
    if (holder && holder == self && bias_enter(&cogo_bias_holders[self], lock)) {
        /* Acquire: keeps the section after this look. Only we can have stored our number. */
        if (likely(atomic_load_explicit(&lock->holder, memory_order_acquire) == self))
            return;
        bias_leave(&cogo_bias_holders[self]);
    }
    spin_lock(&lock->spinlock);
    biased_lock_claim(lock, self);
}

ALWAYS_INLINE void biased_unlock(struct biased_lock *lock, uint8_t self)
{
    if (load_relaxed(&cogo_bias_holders[self].inside) == lock)
        bias_leave(&cogo_bias_holders[self]);
    else
        spin_unlock(&lock->spinlock);
}
