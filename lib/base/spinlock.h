/* Locks for sections of a few dozen instructions. Unlocking is a single store and the last touch
 * of the lock, so the next holder may free it. Nobody switches tasks while holding one. */
#pragma once

#include "arch/compiler.h"
#include "base/chaos.h"

/* Waits a little for another thread, and longer as *attempts grows from 0: it spins, then yields
 * the core, and in the end sleeps, in case that thread has a lower priority. */
void cogo_backoff(unsigned *attempts);

/* Valid when zeroed. */
struct spinlock {
    _Atomic bool held;
};

void cogo_spin_lock_contended(struct spinlock *lock);

static inline bool spin_trylock(struct spinlock *lock)
{
    /* Acquire: pairs with the release in spin_unlock. */
    return !atomic_exchange_explicit(&lock->held, true, memory_order_acquire);
}

static inline void spin_lock(struct spinlock *lock)
{
    chaos_point();
    if (unlikely(!spin_trylock(lock)))
        cogo_spin_lock_contended(lock);
}

static inline void spin_unlock(struct spinlock *lock)
{
    /* Release: pairs with the acquire in spin_trylock. */
    atomic_store_explicit(&lock->held, false, memory_order_release);
    chaos_point();
}

/* A spinlock in bit 0 of a word whose other bits are an object's state. Lock-free paths change the
 * word only by a compare-and-swap that expects the bit clear. The holder thus owns the whole word,
 * and publishes the new state and unlocks in one store, after which the object may be freed. */
enum { WORD_GUARD = 1 };

/* Fails unless the word is `state`, without the guard bit. */
static inline bool word_trylock(_Atomic uint64_t *word, uint64_t state)
{
    /* Acquire: pairs with the release in word_unlock and those of the lock-free paths. */
    return !(state & WORD_GUARD) &&
           atomic_compare_exchange_strong_explicit(word, &state, state | WORD_GUARD,
                                                   memory_order_acquire, memory_order_relaxed);
}

/* Returns the word, without the guard bit. */
uint64_t cogo_word_lock(_Atomic uint64_t *word);

static inline void word_unlock(_Atomic uint64_t *word, uint64_t state)
{
    /* Release: pairs with the acquire in word_trylock and those of the lock-free paths. */
    atomic_store_explicit(word, state, memory_order_release);
    chaos_point();
}
