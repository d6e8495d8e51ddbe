#include "base/biased_lock.h"

void cogo_biased_lock_revoke(struct biased_lock *lock)
{
    /* Seq_cst: for cogo_fence_all_threads. */
    atomic_store(&lock->holder, NULL);
    cogo_bias_wait_out(&cogo_bias_holders[lock->last_user], lock);
}

void cogo_biased_lock_end_streak(struct biased_lock *lock)
{
    lock->streak = 0;
    if (lock->last_user && !load_relaxed(&lock->holder) && cogo_bias_may_grant())
        store_relaxed(&lock->holder, &cogo_bias_holders[lock->last_user]);
}
