/* An object that one worker uses for long, and alone, is biased towards that worker, its holder.
 * The holder then needs no locked instruction for it, and any other thread first revokes the bias.
 *
 * It is Dekker's protocol, as in asymmetric_lock.h. The holder names the object in `inside`, and
 * then looks whether it still has the bias. A revoker withdraws the bias, fences all threads, and
 * waits until the holder is outside. `inside` is the holder's and not the object's, so a worker
 * that has lost a bias writes nothing that the next holder relies on. */
#pragma once

#include "base/spinlock.h"

enum { MOST_HOLDERS = UINT8_MAX };

/* They are static, since a bias may outlast the runtime and a revoker may race its stop. The next
 * thread in a worker's place takes over that worker's biases. */
struct bias_holder {
    CACHE_ALIGNED _Atomic(const void *) inside;
    uint8_t number; /* its index in the array */

    /* For sync/mutex_bias.h. */
    _Atomic(const void *) mutex; /* changed under the lock */
    struct spinlock lock;
    uint64_t free_word; /* from here on, the holder's own */
    const void *candidate;
    unsigned sightings;
};

extern HIDDEN struct bias_holder cogo_bias_holders[MOST_HOLDERS + 1];

/* It stands for every thread that can hold no bias, and is never written. */
#define NO_HOLDER cogo_bias_holders

/* Gives NO_HOLDER where a revoker could not fence the worker. */
struct bias_holder *cogo_bias_holder_for(int worker_index);

/* Whether to grant a bias now. A revocation interrupts every core that runs one of our threads, so
 * the process grants, and thus revokes, only a few hundred a second. */
bool cogo_bias_may_grant(void);

/* For a revoker that has withdrawn the bias. Returns once the holder's sections on the object are
 * complete, and its later ones will find the bias gone. */
void cogo_bias_wait_out(struct bias_holder *holder, const void *object);

/* In a child of fork. */
void cogo_bias_forget(void);

/* Returns false inside another section. Otherwise the caller goes on to check for the bias. */
ALWAYS_INLINE bool bias_enter(struct bias_holder *self, const void *object)
{
    if (unlikely(load_relaxed(&self->inside)))
        return false;
    /* Release: as in bias_leave, for a revoker that next looks only after this store. */
    atomic_store_explicit(&self->inside, object, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    chaos_point();
    return true;
}

ALWAYS_INLINE void bias_leave(struct bias_holder *self)
{
    /* Release: pairs with the acquire in cogo_bias_wait_out. */
    atomic_store_explicit(&self->inside, NULL, memory_order_release);
}
