/* Spinlocks. */
#include "hooks/pthread/lot.h"

#include "hooks/pthread/holder.h"
#include "hooks/pthread/patience.h"

HOOK_FILE(spinlock);

/* A spinlock does not say who holds it, and an unlock wakes nobody. */
static NOINLINE void spin(co_task *self, pthread_spinlock_t *lock)
{
    struct patience patience = {0};
    bool may_yield = false;
    int64_t slice_end = clock_now() + patience_slice(&patience);
    task_enter_hook(self);
    for (unsigned attempts = 0; REAL(pthread_spin_trylock)(lock); cogo_backoff(&attempts)) {
        if (may_yield) {
            co_gosched();
        } else if (deadline_has_passed(slice_end)) {
            may_yield = cogo_patience_ends(&patience, NULL);
            slice_end = clock_now() + patience_slice(&patience);
        }
    }
    task_leave_hook(self);
}

HOOK int pthread_spin_lock(pthread_spinlock_t *lock)
{
    co_task *self = hooked_task();
    if (!self)
        return holder_note(REAL(pthread_spin_lock)(lock));
    if (REAL(pthread_spin_trylock)(lock))
        spin(self, lock);
    return holder_note(0);
}

HOOK int pthread_spin_trylock(pthread_spinlock_t *lock)
{
    return holder_note(REAL(pthread_spin_trylock)(lock));
}

HOOK int pthread_spin_unlock(pthread_spinlock_t *lock)
{
    holder_note_unlock();
    return REAL(pthread_spin_unlock)(lock);
}
