/* A worker may hold the bias (base/bias.h) of one mutex, which has no waiters. That mutex's word
 * has the guard bit set, so that every compare-and-swap fails, and the holder's number in place of
 * the epoch. The holder changes the word with plain stores, which would overwrite any mark that a
 * revoker made there. So the bias is withdrawn in the holder's `mutex`, and the word is restored
 * later. */
#pragma once

#include "base/bias.h"
#include "sync/mutex.h"

enum { SIGHTINGS_FOR_BIAS = CHAOS_BUILD ? 2 : 16 };

/* The word of a free mutex that is biased towards the holder with this number. */
ALWAYS_INLINE uint64_t mutex_biased_to(uint8_t holder)
{
    return (uint64_t)holder << MUTEX_EPOCH_SHIFT | WORD_GUARD;
}

/* A holder's number, or 0. In a word without a bias, the top byte is 0 unless a waiter has been
 * woken. */
static inline uint8_t mutex_bias_holder(uint64_t state)
{
    return state & MUTEX_WOKEN ? 0 : (uint8_t)(state >> MUTEX_EPOCH_SHIFT);
}

/* A glance, for the holder. The word is not NULL. */
ALWAYS_INLINE bool mutex_may_be_biased(_Atomic uint64_t *word, struct bias_holder *self)
{
    return load_relaxed(&self->mutex) == word;
}

/* A compare-and-swap for the holder, which fails without the bias. */
ALWAYS_INLINE bool mutex_change_biased(_Atomic uint64_t *word, struct bias_holder *self,
                                       uint64_t from, uint64_t to)
{
    if (!bias_enter(self, word))
        return false;
    /* A revoker sees the word, and what the mutex protects, by way of bias_leave. */
    bool changes = likely(mutex_may_be_biased(word, self) && load_relaxed(word) == from);
    if (changes)
        store_relaxed(word, to);
    bias_leave(self);
    return changes;
}

/* For a task that has just locked the mutex without waiting. It is called for a sample of all
 * locks, and gives the worker the bias of a mutex that many samples in a row have found. */
void cogo_mutex_note_sighting(_Atomic uint64_t *word, struct bias_holder *self);

/* Revokes the bias that `state` shows, if the word still has it. The mutex stays locked or free. */
void cogo_mutex_revoke_bias(_Atomic uint64_t *word, uint64_t state, struct bias_holder *self);
