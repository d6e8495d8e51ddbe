/* Read-write locks. Readers wait in the lot at a lock's address, and writers in its other queue. An
 * unlock wakes one of each, and a reader that gets in brings the next one along. */
#include "hooks/pthread/layouts.h"

#include "hooks/pthread/holder.h"
#include "hooks/pthread/switching.h"

HOOK_FILE(rwlock);

/* Another process knows a writer by its thread id. So for a lock that it shares, libc is called on
 * the worker's home identity, and a writer is pinned. */
#define IN_LIBC(lock, call) (unlikely((lock)->__data.__shared) ? ON_HOME_IDENTITY(call) : (call))

static int note_writer(pthread_rwlock_t *lock, int result)
{
    co_task *self = !result && unlikely(lock->__data.__shared) ? present_task() : NULL;
    if (self) {
        store_relaxed(WRITING_TASK(lock), self->id);
        task_pin(self);
    }
    return holder_note(result);
}

static const void *writers_address(const pthread_rwlock_t *lock)
{
    return lot_other_queue(lock);
}

static void wake_waiters(const pthread_rwlock_t *lock)
{
    if (!lot_may_hold(lock))
        return;
    cogo_lot_wake(lock, 1);
    cogo_lot_wake(writers_address(lock), 1);
}

/* A writer that has given up may have been all that kept the others out. */
static int after_timed_write(const pthread_rwlock_t *lock, int result)
{
    if (result == ETIMEDOUT)
        wake_waiters(lock);
    return result;
}

static int try_read(pthread_rwlock_t *lock)
{
    /* Seq_cst: as lot.h says of a release. */
    return atomic_load(WAITING_WRITERS(lock)) ? EBUSY
                                              : IN_LIBC(lock, REAL(pthread_rwlock_tryrdlock)(lock));
}

static int try_write(pthread_rwlock_t *lock)
{
    int result = IN_LIBC(lock, REAL(pthread_rwlock_trywrlock)(lock));
    co_task *self = result ? NULL : present_task();
    if (self)
        store_relaxed(WRITING_TASK(lock), self->id);
    return result;
}

static int read_in_turn(void *lock)
{
    return lot_is_reserved(writers_address(lock)) ? EBUSY : try_read(lock);
}

static int write_in_turn(void *lock)
{
    return lot_is_reserved(lock) || lot_is_reserved(writers_address(lock)) ? EBUSY
                                                                           : try_write(lock);
}

/* Tasks of two processes may have the same id. */
static bool is_writer(pthread_rwlock_t *lock, co_task *self)
{
    return load_relaxed(WRITING_TASK(lock)) == self->id &&
           __atomic_load_n(&lock->__data.__cur_writer, __ATOMIC_RELAXED) ==
               IN_LIBC(lock, cogo_identity_owner_id());
}

/* Where writers go first, they count themselves in order to keep readers out. */
static bool prefers_writers(const pthread_rwlock_t *lock)
{
    return !lock->__data.__shared &&
           lock->__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP;
}

static void announce_writer(void *object, enum lock_wait_step step)
{
    pthread_rwlock_t *lock = object;
    if (prefers_writers(lock) && step == LOCK_WAIT_BEGINS)
        atomic_fetch_add(WAITING_WRITERS(lock), 1);
    else if (prefers_writers(lock))
        atomic_fetch_sub(WAITING_WRITERS(lock), 1);
    if (step == LOCK_WAIT_CEASES)
        wake_waiters(lock);
}

static NOINLINE int await(co_task *self, pthread_rwlock_t *lock, bool writing, struct moment until)
{
    if (is_writer(lock, self))
        return EDEADLK;
    bool shared = lock->__data.__shared;
    if (!writing) {
        struct lot_wait wait = {lock, WAIT_THREAD_LOCK, until,
                                .flags = LOT_SHARES | (prefers_writers(lock) ? 0 : LOT_RESERVES)};
        return await_holders(self, wait, shared, read_in_turn, lock);
    }
    struct lot_wait wait = {writers_address(lock), WAIT_THREAD_LOCK, until, .flags = LOT_RESERVES};
    return cogo_await_holders(self, wait, shared, write_in_turn, announce_writer, lock);
}

/* Inlined, for the return address. */
ALWAYS_INLINE int acquire(co_task *self, pthread_rwlock_t *lock, bool writing, struct moment until)
{
    lock_spend_budget(self, __builtin_return_address(0));
    int result = writing ? write_in_turn(lock) : read_in_turn(lock);
    if (unlikely(result == EBUSY))
        result = await(self, lock, writing, until);
    return writing ? note_writer(lock, result) : holder_note(result);
}

HOOK int pthread_rwlock_rdlock(pthread_rwlock_t *lock)
{
    co_task *self = hooked_task();
    if (self)
        return acquire(self, lock, false, NO_TIMEOUT);
    lot_give_way(writers_address(lock));
    return holder_note(IN_LIBC(lock, REAL(pthread_rwlock_rdlock)(lock)));
}

HOOK int pthread_rwlock_wrlock(pthread_rwlock_t *lock)
{
    co_task *self = hooked_task();
    if (self)
        return acquire(self, lock, true, NO_TIMEOUT);
    lot_give_way(lock);
    lot_give_way(writers_address(lock));
    return note_writer(lock, IN_LIBC(lock, REAL(pthread_rwlock_wrlock)(lock)));
}

HOOK int pthread_rwlock_tryrdlock(pthread_rwlock_t *lock)
{
    return holder_note(try_read(lock));
}

HOOK int pthread_rwlock_trywrlock(pthread_rwlock_t *lock)
{
    return note_writer(lock, hooked_task() ? write_in_turn(lock) : try_write(lock));
}

HOOK int pthread_rwlock_timedrdlock(pthread_rwlock_t *lock, const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(CLOCK_REALTIME, time))
        return acquire(self, lock, false, to_moment(CLOCK_REALTIME, time));
    return holder_note(IN_LIBC(lock, REAL(pthread_rwlock_timedrdlock)(lock, time)));
}

HOOK int pthread_rwlock_timedwrlock(pthread_rwlock_t *lock, const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(CLOCK_REALTIME, time))
        return acquire(self, lock, true, to_moment(CLOCK_REALTIME, time));
    return after_timed_write(
        lock, note_writer(lock, IN_LIBC(lock, REAL(pthread_rwlock_timedwrlock)(lock, time))));
}

HOOK int pthread_rwlock_clockrdlock(pthread_rwlock_t *lock, clockid_t clock,
                                    const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(clock, time))
        return acquire(self, lock, false, to_moment(clock, time));
    return holder_note(IN_LIBC(lock, REAL(pthread_rwlock_clockrdlock)(lock, clock, time)));
}

HOOK int pthread_rwlock_clockwrlock(pthread_rwlock_t *lock, clockid_t clock,
                                    const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(clock, time))
        return acquire(self, lock, true, to_moment(clock, time));
    int result =
        note_writer(lock, IN_LIBC(lock, REAL(pthread_rwlock_clockwrlock)(lock, clock, time)));
    return after_timed_write(lock, result);
}

HOOK int pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
    if (unlikely(load_relaxed(WRITING_TASK(lock)))) {
        co_task *self = unlikely(lock->__data.__shared) ? present_task() : NULL;
        if (self && is_writer(lock, self))
            task_unpin(self);
        store_relaxed(WRITING_TASK(lock), 0);
    }
    holder_note_unlock();
    int result = IN_LIBC(lock, REAL(pthread_rwlock_unlock)(lock));
    wake_waiters(lock);
    return result;
}
