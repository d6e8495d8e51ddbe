/* Blocking a thread on a word, and a lock for long sections that is built on that. */
#pragma once

#include "arch/compiler.h"
#include "base/clock.h"
#include "base/sys.h"

#include <linux/futex.h>

/* Returns false once the deadline has passed. It may return true for no reason. */
static inline bool futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t deadline)
{
    struct timespec until = to_timespec(deadline > 0 ? real_deadline(deadline) : 0);
    return sys(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
               deadline == NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY) != -ETIMEDOUT;
}

/* The word's memory may be gone by now: the kernel uses only its address. */
static inline void futex_wake(_Atomic uint32_t *word, int count)
{
    sys(SYS_futex, word, FUTEX_WAKE_PRIVATE, count);
}

/* Valid when zeroed. It blocks the thread, so nobody switches tasks while holding it. */
struct thread_lock {
    _Atomic uint32_t state;
};

enum { THREAD_LOCK_FREE, THREAD_LOCK_HELD, THREAD_LOCK_WANTED };

static inline bool thread_trylock(struct thread_lock *lock)
{
    /* Acquire: pairs with the release in thread_unlock. */
    uint32_t free = THREAD_LOCK_FREE;
    return atomic_compare_exchange_strong_explicit(&lock->state, &free, THREAD_LOCK_HELD,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline void thread_lock(struct thread_lock *lock)
{
    if (thread_trylock(lock))
        return;
    /* Acquire: likewise. */
    while (atomic_exchange_explicit(&lock->state, THREAD_LOCK_WANTED, memory_order_acquire))
        futex_wait(&lock->state, THREAD_LOCK_WANTED, NEVER);
}

static inline void thread_unlock(struct thread_lock *lock)
{
    /* Release: pairs with the acquires in thread_lock. */
    if (atomic_exchange_explicit(&lock->state, THREAD_LOCK_FREE, memory_order_release) ==
        THREAD_LOCK_WANTED)
        futex_wake(&lock->state, 1);
}
