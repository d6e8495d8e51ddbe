/* Spinlocks. */
#include "hooks/pthread/switching.h"

#include "hooks/allocator.h"
#include "hooks/pthread/holder.h"

HOOK_FILE(spinlock);

enum { SPINS = 5 };

static int attempt(void *lock)
{
    return lot_is_reserved(lock) ? EBUSY : REAL(pthread_spin_trylock)(lock);
}

/* A spinlock does not say who holds it. */
static enum holder holder_of(void *lock)
{
    (void)lock;
    return HOLDER_OTHER;
}

/* The waiters poll, since an unlock is a plain store and so may miss one that has just come. */
static NOINLINE void await(co_task *self, void *lock, const void *caller)
{
    for (unsigned spins = 0; spins < SPINS && !lot_may_hold(lock);) {
        cogo_backoff(&spins);
        if (!attempt(lock))
            return;
    }
    struct lot_wait wait = {lock, WAIT_THREAD_LOCK, NO_TIMEOUT, .flags = LOT_RESERVES};
    cogo_await_lock(self, caller, wait, true, attempt, holder_of, lock);
}

HOOK int pthread_spin_lock(pthread_spinlock_t *lock)
{
    co_task *self = hooked_task();
    if (!self) {
        if (unlikely(cogo_probing_allocator))
            cogo_probe_note_lock(__builtin_return_address(0));
        lot_give_way((void *)lock);
        return holder_note(REAL(pthread_spin_lock)(lock));
    }
    lock_spend_budget(self, __builtin_return_address(0));
    if (attempt((void *)lock))
        await(self, (void *)lock, __builtin_return_address(0));
    return holder_note(0);
}

HOOK int pthread_spin_trylock(pthread_spinlock_t *lock)
{
    return holder_note(REAL(pthread_spin_trylock)(lock));
}

HOOK int pthread_spin_unlock(pthread_spinlock_t *lock)
{
    holder_note_unlock();
    int result = REAL(pthread_spin_unlock)(lock);
    lot_wake((void *)lock, 1);
    return result;
}
