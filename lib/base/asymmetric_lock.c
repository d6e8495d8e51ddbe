#include "base/asymmetric_lock.h"

#include "base/clock.h"
#include "base/spinlock.h"
#include "base/sys.h"

#include <linux/membarrier.h>

enum { REMOTE_ATTEMPTS = 8 };

static _Atomic bool owners_fence, has_failed;

void cogo_asymmetric_lock_setup(void)
{
    bool refused = sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) < 0;
    store_relaxed(&owners_fence, refused);
    store_relaxed(&has_failed, refused);
}

void cogo_asymmetric_lock_init(struct asymmetric_lock *lock)
{
    store_relaxed(&lock->remote, load_relaxed(&owners_fence) ? OWNER_MUST_FENCE : 0);
}

bool cogo_can_fence_all_threads(void)
{
    return !load_relaxed(&has_failed);
}

/* A store leaves its processor within microseconds, and at the latest with the next interrupt. This
 * waits for a tick of the slowest kernel clock. */
static void wait_out_stores(void)
{
    struct timespec left = to_timespec(10 * MILLISECOND);
    while (sys(SYS_nanosleep, &left, &left) == -EINTR)
        continue;
}

void cogo_fence_all_threads(void)
{
    /* It fails if the kernel is short of memory, or if a sandbox has closed since the setup. */
    if (!load_relaxed(&owners_fence) && sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) < 0) {
        store_relaxed(&has_failed, true);
        wait_out_stores();
    }
}

static bool owner_is_inside(struct asymmetric_lock *lock)
{
    /* Acquire: pairs with the release in owner_unlock. Seq_cst: see cogo_wait_for_remote. */
    return atomic_load(&lock->owner_inside);
}

void cogo_wait_for_remote(struct asymmetric_lock *lock)
{
    for (unsigned attempts = 0;;) {
        /* Seq_cst, twice: pairs with the remote holder's store and load, for want of membarrier. */
        atomic_store(&lock->owner_inside, true);
        if (!(atomic_load(&lock->remote) & REMOTE_INSIDE))
            return;
        owner_unlock(lock);
        while (load_relaxed(&lock->remote) & REMOTE_INSIDE)
            cogo_backoff(&attempts);
    }
}

bool cogo_remote_trylock(struct asymmetric_lock *lock)
{
    /* Seq_cst: see cogo_wait_for_remote. */
    if (atomic_fetch_or(&lock->remote, REMOTE_INSIDE) & REMOTE_INSIDE)
        return false;
    cogo_fence_all_threads();
    for (unsigned attempts = 0; attempts < REMOTE_ATTEMPTS; cogo_backoff(&attempts))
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
