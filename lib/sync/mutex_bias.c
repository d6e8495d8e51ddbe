#include "sync/mutex_bias.h"

void cogo_mutex_note_sighting(_Atomic uint64_t *word, uint8_t self)
{
    if (self == NO_HOLDER)
        return;
    struct bias_holder *holder = &cogo_bias_holders[self];
    uint64_t state = load_relaxed(word);
    bool is_quiet = !(state & (WORD_GUARD | MUTEX_QUEUED | MUTEX_WOKEN));
    holder->sightings = is_quiet && holder->candidate == word ? holder->sightings + 1 : 0;
    holder->candidate = word;
    if (holder->sightings < SIGHTINGS_FOR_BIAS)
        return;
    holder->sightings = 0;
    if (!cogo_bias_may_grant())
        return;
    /* The word of the mutex before stays as it is, as that may have been freed. */
    spin_lock(&holder->lock);
    /* Acquire: pairs with word_unlock, by a waiter that has come and gone. */
    if (atomic_compare_exchange_strong_explicit(word, &state, state | mutex_biased_to(self),
                                                memory_order_acquire, memory_order_relaxed))
        store_relaxed(&holder->mutex, word);
    spin_unlock(&holder->lock);
}

void cogo_mutex_revoke_bias(_Atomic uint64_t *word, uint64_t state, uint8_t self)
{
    uint8_t number = mutex_bias_holder(state);
    struct bias_holder *holder = &cogo_bias_holders[number];
    spin_lock(&holder->lock);
    if (mutex_bias_holder(load_relaxed(word)) == number) {
        if (load_relaxed(&holder->mutex) == word) {
            /* Seq_cst: for cogo_fence_all_threads. */
            atomic_store(&holder->mutex, NULL);
            if (number != self)
                cogo_bias_wait_out(holder, word);
        }
        word_unlock(word, load_relaxed(word) & ~mutex_biased_to(number));
    }
    spin_unlock(&holder->lock);
}
