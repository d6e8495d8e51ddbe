/* Mutexes. libc does the locking; these hooks add which task owns one, and waiting in the lot.
 *
 * The owner is noted in the two words that glibc uses only for robust mutexes, which robust.h sees
 * to. Those, and the ones that other processes share, are polled: no hook sees another process
 * unlock, or a thread die. */
#include "hooks/pthread/mutex.h"

#include "hooks/allocator.h"
#include "hooks/pthread/holder.h"
#include "hooks/pthread/robust.h"
#include "hooks/pthread/switching.h"
#include "sched/view.h"
#include "signals/own_signals.h"
#include "sync/mutex_note.h"

#include <linux/futex.h>

HOOK_FILE(mutex);

enum { SPINS = 3 };

static bool has_type(const pthread_mutex_t *mutex, int type)
{
    return (kind_of(mutex) & KIND_TYPE) == type;
}

static bool is_shared(const pthread_mutex_t *mutex)
{
    return kind_of(mutex) & KIND_SHARED;
}

static bool is_plainly_robust(const pthread_mutex_t *mutex)
{
    return (kind_of(mutex) & (KIND_ROBUST | KIND_INHERITS_PRIORITY)) == KIND_ROBUST;
}

static pid_t holding_thread(const pthread_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->__data.__owner, __ATOMIC_RELAXED);
}

static uint64_t place_of(const co_task *task, const struct executor *executor)
{
    return (uint64_t)(uintptr_t)task << WORKER_BITS | (uint64_t)executor_index(executor);
}

/* For a task. A libco thread's executor does not know it. */
static pid_t kernel_thread(void)
{
    pid_t known = executor_thread_id(current_executor());
    return known ? known : ON_HOME_IDENTITY(cogo_identity_owner_id());
}

/* The id of the task that holds a shared mutex, if that is one of this thread's, and otherwise 0.
 * Those are all that libc cannot tell apart, and a task of another process may have the same id. */
static NOINLINE uint64_t shared_owner(pthread_mutex_t *mutex)
{
    bool robust = kind_of(mutex) & KIND_ROBUST;
    pid_t thread = robust ? robust_holder(mutex) : holding_thread(mutex);
    if (!thread || thread != kernel_thread())
        return 0;
    return robust ? cogo_robust_owner(mutex) : load_relaxed(&note_of(mutex)->owner);
}

static uint64_t owner_of(pthread_mutex_t *mutex)
{
    return is_shared(mutex) ? shared_owner(mutex) : load_relaxed(&note_of(mutex)->owner);
}

static bool is_owned_by(pthread_mutex_t *mutex, const co_task *self)
{
    return owner_of(mutex) == self->id;
}

/* By a task that libc might mistake for the caller. */
static bool is_owned_by_another(pthread_mutex_t *mutex, const co_task *self)
{
    uint64_t owner = owner_of(mutex);
    return owner && owner < LENT && owner != self->id;
}

static bool is_nested(const pthread_mutex_t *mutex)
{
    return has_type(mutex, PTHREAD_MUTEX_RECURSIVE) && mutex->__data.__count > 1;
}

/* The note has no place, which would mean nothing to another process. */
static NOINLINE void own_shared(co_task *self, pthread_mutex_t *mutex)
{
    if (is_nested(mutex))
        return;
    if (kind_of(mutex) & KIND_ROBUST) {
        cogo_robust_own(self, mutex);
        return;
    }
    store_relaxed(&note_of(mutex)->owner, self->id);
    task_gains_thread_lock(self);
    task_pin(self);
}

static bool was_taken(int result)
{
    return result == 0 || result == EOWNERDEAD;
}

static int own(co_task *self, pthread_mutex_t *mutex, int result)
{
    if (!was_taken(result))
        return result;
    if (unlikely(is_shared(mutex))) {
        own_shared(self, mutex);
    } else if (!has_type(mutex, PTHREAD_MUTEX_RECURSIVE) || !is_owned_by(mutex, self)) {
        store_relaxed(&note_of(mutex)->owner, self->id);
        store_relaxed(&note_of(mutex)->place, place_of(self, load_relaxed(&self->executor)));
        task_gains_thread_lock(self);
        if (unlikely(belongs_to_kernel_thread(mutex)))
            task_pin(self);
    }
    return result;
}

/* glibc's trylock leaves a mutex locked when it finds it unrecoverable. Its timed lock does not. */
static int try_robust(pthread_mutex_t *mutex)
{
    /* ThreadSanitizer does not know that a timed lock can give EOWNERDEAD. */
    if (sanitizer_present(SANITIZER_THREAD) &&
        __atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) & FUTEX_OWNER_DIED)
        return REAL(pthread_mutex_trylock)(mutex);
    int result = REAL(pthread_mutex_timedlock)(mutex, &(struct timespec){.tv_sec = -1});
    return result == ETIMEDOUT ? EBUSY : result;
}

static int attempt(const co_task *self, pthread_mutex_t *mutex)
{
    bool mistakable = has_type(mutex, PTHREAD_MUTEX_RECURSIVE) || kind_of(mutex) > KIND_TYPE;
    if (likely(!mistakable))
        return REAL(pthread_mutex_trylock)(mutex);
    if (is_owned_by_another(mutex, self))
        return EBUSY;
    return IN_LIBC(mutex, is_plainly_robust(mutex) ? try_robust(mutex)
                                                   : REAL(pthread_mutex_trylock)(mutex));
}

/* Gives EBUSY for a mutex that is free but reserved for a starving waiter. */
static int attempt_in_turn(const co_task *self, pthread_mutex_t *mutex)
{
    return lot_is_reserved(mutex) && !is_owned_by(mutex, self) ? EBUSY : attempt(self, mutex);
}

/* Whether the holder is a task that has been switched out since it locked. */
static bool holder_is_parked(pthread_mutex_t *mutex)
{
    uint64_t place = load_relaxed(&note_of(mutex)->place);
    int index = (int)(place & ((1 << WORKER_BITS) - 1));
    if (!place || index >= cogo_worker_places())
        return false;
    /* A task that unlocks and then parks changes `ticks`, and so cannot pass for a parked holder.
     * Acquire, as in the other loads: keeps them in order. */
    struct executor *executor = cogo_worker_executor(index);
    uint64_t ticks = executor_observe_turn(executor);
    return atomic_load_explicit(&note_of(mutex)->place, memory_order_acquire) == place &&
           place_of(executor_observe_task(executor), executor) != place &&
           executor_observe_turn(executor) == ticks;
}

/* Whether the holder is entering a wait in libc, or is leaving one. */
static bool is_lent(pthread_mutex_t *mutex)
{
    /* Seq_cst: pairs with cogo_mutex_lend, in the manner of lot.h. */
    uint64_t owner = atomic_load(&note_of(mutex)->owner);
    pid_t thread = holding_thread(mutex);
    return owner >= LENT && (!thread || owner - LENT == (uint64_t)thread);
}

static enum holder holder_of(void *object)
{
    pthread_mutex_t *mutex = object;
    pid_t thread = holding_thread(mutex);
    /* An allocator's mutex is not shared. The caller's own id is there if it holds the mutex, or if
     * another task of this thread does. */
    if (is_shared(mutex) || holder_is_parked(mutex) || thread == cogo_identity_owner_id())
        return HOLDER_PARKED_TASK;
    return !thread || cogo_is_workers_thread(thread) ? HOLDER_RUNNING_TASK : HOLDER_OTHER;
}

static int attempt_in_lot(void *object)
{
    pthread_mutex_t *mutex = object;
    int result = attempt_in_turn(present_task(), mutex);
    return result == EBUSY && !is_shared(mutex) && is_lent(mutex) ? LOT_BUSY_UNSEEN : result;
}

/* Invalid times are given as a negative `until`. */
static int await(co_task *self, pthread_mutex_t *mutex, struct moment until, const void *caller)
{
    if (is_owned_by(mutex, self) && has_type(mutex, PTHREAD_MUTEX_ERRORCHECK))
        return EDEADLK;
    int result = EBUSY;
    for (unsigned spins = 0; result == EBUSY && spins < SPINS && !is_shared(mutex) &&
                             !lot_is_reserved(mutex) && !holder_is_parked(mutex);) {
        cogo_backoff(&spins);
        result = attempt(self, mutex);
    }
    if (result != EBUSY)
        return result;
    if (until.ns < 0)
        return EINVAL;
    struct lot_wait wait = {mutex, WAIT_THREAD_LOCK, until, .flags = LOT_RESERVES};
    if (!caller)
        return await_holders(self, wait, is_shared(mutex), attempt_in_lot, mutex);
    return cogo_await_lock(self, caller, wait, is_shared(mutex), attempt_in_lot, holder_of, mutex);
}

/* The handlers that were put off during the wait may end the task, so they run only once a robust
 * mutex is known to be its own. */
static NOINLINE int lock_slowly(co_task *self, pthread_mutex_t *mutex, struct moment until,
                                const void *caller)
{
    bool robust = kind_of(mutex) & KIND_ROBUST;
    if (robust)
        task_enter_hook(self);
    int result = own(self, mutex, await(self, mutex, until, caller));
    if (robust)
        task_leave_hook(self);
    return result;
}

/* `caller` is NULL if the task has switched already. */
ALWAYS_INLINE int lock(co_task *self, pthread_mutex_t *mutex, struct moment until,
                       const void *caller)
{
    int result = attempt_in_turn(self, mutex);
    if (unlikely(result == EBUSY))
        return lock_slowly(self, mutex, until, caller);
    return own(self, mutex, result);
}

int cogo_mutex_relock(co_task *self, pthread_mutex_t *mutex)
{
    return lock(self, mutex, NO_TIMEOUT, NULL);
}

static NOINLINE int lock_by(co_task *self, pthread_mutex_t *mutex, struct moment until,
                            const void *caller)
{
    lock_spend_budget(self, caller);
    return lock(self, mutex, until, caller);
}

/* The time is checked only if the call would wait. */
static struct moment lock_moment(clockid_t clock, const struct timespec *time)
{
    return moment_is_valid(clock, time) ? to_moment(clock, time) : (struct moment){clock, -1};
}

HOOK int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    co_task *self = hooked_task();
    if (self)
        return lock_by(self, mutex, NO_TIMEOUT, __builtin_return_address(0));
    if (unlikely(cogo_probing_allocator))
        cogo_probe_note_lock(__builtin_return_address(0));
    lot_give_way(mutex);
    return IN_LIBC(mutex, REAL(pthread_mutex_lock)(mutex));
}

HOOK int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    co_task *self = hooked_task();
    if (self)
        return own(self, mutex, attempt_in_turn(self, mutex));
    if (unlikely(cogo_probing_allocator) && cogo_probe_refuses_try())
        return EBUSY;
    return IN_LIBC(mutex, REAL(pthread_mutex_trylock)(mutex));
}

HOOK int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time)
{
    co_task *self = hooked_task();
    if (!self)
        return IN_LIBC(mutex, REAL(pthread_mutex_timedlock)(mutex, time));
    return lock_by(self, mutex, lock_moment(CLOCK_REALTIME, time), __builtin_return_address(0));
}

HOOK int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                 const struct timespec *time)
{
    co_task *self = hooked_task();
    if (!self || !moment_is_valid(clock, &(struct timespec){0}))
        return IN_LIBC(mutex, REAL(pthread_mutex_clocklock)(mutex, clock, time));
    return lock_by(self, mutex, lock_moment(clock, time), __builtin_return_address(0));
}

static bool checks_owner(const pthread_mutex_t *mutex)
{
    return has_type(mutex, PTHREAD_MUTEX_RECURSIVE) || has_type(mutex, PTHREAD_MUTEX_ERRORCHECK) ||
           kind_of(mutex) & (KIND_ROBUST | KIND_INHERITS_PRIORITY);
}

/* pthread_mutex_consistent names the caller's identity as the owner. libc is called on the home
 * identity, and would refuse to unlock a recursive mutex. */
static NOINLINE void name_kernel_thread(pthread_mutex_t *mutex)
{
    pid_t thread = robust_holder(mutex);
    if (holding_thread(mutex) != thread && thread == kernel_thread() &&
        holding_thread(mutex) == cogo_identity_owner_id())
        __atomic_store_n(&mutex->__data.__owner, thread, __ATOMIC_RELAXED);
}

int cogo_mutex_disown(co_task *self, pthread_mutex_t *mutex)
{
    bool owned = self && is_owned_by(mutex, self);
    if (unlikely(!owned) && checks_owner(mutex)) {
        /* Where hooks are plain, libc lets a task take a recursive mutex on top of another task. */
        if (self && is_owned_by_another(mutex, self))
            return mutex->__data.__count > 1 && !cogo_hooked_task(NULL) ? 0 : EPERM;
        if (!self)
            return 0;
    }
    if (unlikely(kind_of(mutex) & KIND_ROBUST)) {
        name_kernel_thread(mutex);
        if (owned && !is_nested(mutex))
            cogo_robust_disown(self, mutex);
        return 0;
    }
    if (owned && is_nested(mutex))
        return 0;
    if (owned || !checks_owner(mutex)) {
        store_relaxed(&note_of(mutex)->owner, 0);
        store_relaxed(&note_of(mutex)->place, 0);
    }
    if (owned && unlikely(belongs_to_kernel_thread(mutex)))
        task_unpin(self);
    if (owned)
        task_loses_thread_lock(self);
    return 0;
}

ALWAYS_INLINE int release(pthread_mutex_t *mutex)
{
    int result = IN_LIBC(mutex, REAL(pthread_mutex_unlock)(mutex));
    lot_wake(mutex, 1);
    return result;
}

int cogo_mutex_release(pthread_mutex_t *mutex)
{
    return release(mutex);
}

int cogo_mutex_unlock(co_task *self, pthread_mutex_t *mutex)
{
    int error = cogo_mutex_disown(self, mutex);
    return error ? error : release(mutex);
}

HOOK int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int error = 0;
    if (unlikely(is_shared(mutex) || load_relaxed(&note_of(mutex)->owner)))
        error = cogo_mutex_disown(present_task(), mutex);
    return error ? error : release(mutex);
}

/* A task that finds the note polls for the moment that libc's unlock takes. The note may outlast
 * that moment, but says nothing about any other holder. */
bool cogo_mutex_lend(pthread_mutex_t *mutex)
{
    co_task *self = present_task();
    bool owned = self && is_owned_by(mutex, self);
    if (owned)
        cogo_mutex_disown(self, mutex);
    if (is_shared(mutex))
        return owned;
    uint64_t owner = load_relaxed(&note_of(mutex)->owner);
    /* Seq_cst: pairs with is_lent. A task's note is still there if the wait is going to fail. */
    if (!owner || owner >= LENT)
        atomic_compare_exchange_strong(&note_of(mutex)->owner, &owner,
                                       LENT + (uint64_t)holding_thread(mutex));
    lot_wake(mutex, 1);
    return owned;
}

void cogo_mutex_take_back(pthread_mutex_t *mutex, bool owned, int result)
{
    if (owned)
        own(present_task(), mutex, result == ENOTRECOVERABLE ? result : 0);
    else if (!is_shared(mutex) && load_relaxed(&note_of(mutex)->owner) >= LENT)
        store_relaxed(&note_of(mutex)->owner, 0);
}
