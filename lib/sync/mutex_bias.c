#include "sync/mutex_bias.h"

void cogo_mutex_note_sighting(_Atomic uint64_t *word, struct bias_holder *self)
{
    if (self == NO_HOLDER)
        return;
    uint64_t state = load_relaxed(word);
    bool is_quiet = !(state & (WORD_GUARD | MUTEX_QUEUED | MUTEX_WOKEN));
    self->sightings = is_quiet && self->candidate == word ? self->sightings + 1 : 0;
    self->candidate = word;
    if (self->sightings < SIGHTINGS_FOR_BIAS)
        return;
    self->sightings = 0;
    if (!cogo_bias_may_grant())
        return;
    self->free_word = mutex_biased_to(self->number);
    /* The word of the mutex before stays as it is, as that may have been freed. */
    spin_lock(&self->lock);
    /* Acquire: pairs with word_unlock, by a waiter that has come and gone. */
    if (atomic_compare_exchange_strong_explicit(word, &state, state | self->free_word,
                                                memory_order_acquire, memory_order_relaxed))
        store_relaxed(&self->mutex, word);
    spin_unlock(&self->lock);
}

void cogo_mutex_revoke_bias(_Atomic uint64_t *word, uint64_t state, struct bias_holder *self)
{
    uint8_t number = mutex_bias_holder(state);
    struct bias_holder *holder = &cogo_bias_holders[number];
    spin_lock(&holder->lock);
    if (mutex_bias_holder(load_relaxed(word)) == number) {
        if (load_relaxed(&holder->mutex) == word) {
            /* Seq_cst: for cogo_fence_all_threads. */
            atomic_store(&holder->mutex, NULL);
            if (holder != self)
                cogo_bias_wait_out(holder, word);
        }
        word_unlock(word, load_relaxed(word) & ~mutex_biased_to(number));
    }
    spin_unlock(&holder->lock);
}
