#include "base/asymmetric_lock.h"

#include "base/spinlock.h"
#include "base/sys.h"

#include <linux/membarrier.h>

enum { VISIT_ATTEMPTS = 8 };

int cogo_asymmetric_lock_setup(void)
{
    return (int)sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void cogo_fence_all_threads(void)
{
    /* Once registered, it fails only while the kernel is short of memory. */
    for (unsigned attempts = 0; sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) < 0;)
        cogo_backoff(&attempts);
}

static bool owner_is_inside(struct asymmetric_lock *lock)
{
    /* Acquire: pairs with the release in owner_unlock. */
    return atomic_load_explicit(&lock->owner_inside, memory_order_acquire);
}

void cogo_wait_for_remote(struct asymmetric_lock *lock)
{
    unsigned attempts = 0;
    do {
        owner_unlock(lock);
        while (load_relaxed(&lock->remote_inside))
            cogo_backoff(&attempts);
    } while (!owner_trylock(lock));
}

bool cogo_remote_trylock(struct asymmetric_lock *lock)
{
    store_relaxed(&lock->remote_inside, true);
    cogo_fence_all_threads();
    for (unsigned attempts = 0; attempts < VISIT_ATTEMPTS; cogo_backoff(&attempts))
        if (!owner_is_inside(lock))
            return true;
    remote_unlock(lock);
    return false;
}

void cogo_wait_for_owner(struct asymmetric_lock *lock)
{
    for (unsigned attempts = 0; owner_is_inside(lock);)
        cogo_backoff(&attempts);
}
