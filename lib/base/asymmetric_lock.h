/* A lock that costs its one owner two plain stores. Any other thread that takes it is a remote
 * holder, and pays a system call.
 *
 * It is Dekker's protocol: each side raises its flag and then reads the other's. The remote
 * holder's membarrier puts a full fence into every running thread, so it stands in for the fence
 * that the owner leaves out between its store and its load. The same flag keeps a second remote
 * holder out.
 *
 * Where a sandbox refuses membarrier, the remote holder's flag is never 0. That sends the owner
 * down its slow path every time, and the slow path has the fence. */
#pragma once

#include "arch/compiler.h"
#include "base/chaos.h"

enum { REMOTE_INSIDE = 1, OWNER_MUST_FENCE = 2 };

/* Valid when zeroed, if only the owner will take it. */
struct asymmetric_lock {
    _Atomic bool owner_inside;
    _Atomic uint8_t remote; /* written only by remote holders */
};

/* Finds out whether membarrier can be had. No lock may be in use that has remote holders. */
void cogo_asymmetric_lock_setup(void);
/* After that, for each lock that will have remote holders. */
void cogo_asymmetric_lock_init(struct asymmetric_lock *lock);

/* Whether the next call can be expected to be quick, and to reach threads that do not fence. */
bool cogo_can_fence_all_threads(void);
/* Orders the caller's earlier seq_cst stores against every owner's sections: see
 * cogo_wait_for_owner. It is no fence for a thread's other accesses. */
void cogo_fence_all_threads(void);

void cogo_wait_for_remote(struct asymmetric_lock *lock);

/* Returns false if another thread has it remotely, or the owner keeps it for over a moment. */
bool cogo_remote_trylock(struct asymmetric_lock *lock);

/* Returns once the owner has been seen outside. After cogo_fence_all_threads, that means that its
 * earlier sections are complete and that its later ones see what the caller stored before. */
void cogo_wait_for_owner(struct asymmetric_lock *lock);

static inline bool owner_trylock(struct asymmetric_lock *lock)
{
    store_relaxed(&lock->owner_inside, true);
    atomic_signal_fence(memory_order_seq_cst);
    chaos_point();
    /* Acquire: pairs with the release in remote_unlock. */
    return !atomic_load_explicit(&lock->remote, memory_order_acquire);
}

static inline void owner_lock(struct asymmetric_lock *lock)
{
    if (unlikely(!owner_trylock(lock)))
        cogo_wait_for_remote(lock);
}

static inline void owner_unlock(struct asymmetric_lock *lock)
{
    /* Release: pairs with the acquire in owner_is_inside. */
    atomic_store_explicit(&lock->owner_inside, false, memory_order_release);
}

static inline void remote_unlock(struct asymmetric_lock *lock)
{
    uint8_t outside = load_relaxed(&lock->remote) & OWNER_MUST_FENCE;
    /* Release: pairs with the owner's loads of the flag. */
    atomic_store_explicit(&lock->remote, outside, memory_order_release);
}
