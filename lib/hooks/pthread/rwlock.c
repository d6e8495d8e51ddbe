/* Read-write locks. Readers wait in the lot at a lock's address and writers at the next one. Two
 * words of glibc's padding hold the id of the task that writes, and how many tasks wait to. */
#include "hooks/pthread/lot.h"

#include "hooks/pthread/holder.h"

HOOK_FILE(rwlock);

#define WRITING_TASK(lock) ((_Atomic unsigned long *)&(lock)->__data.__pad2)
#define WAITING_WRITERS(lock) ((_Atomic unsigned *)&(lock)->__data.__pad3)

/* Another process knows a writer by its thread id. So for a lock that it shares, libc is called on
 * the worker's home identity, and a holder is pinned. */
#define IN_LIBC(lock, call) (unlikely((lock)->__data.__shared) ? ON_HOME_IDENTITY(call) : (call))

static int note_taken(pthread_rwlock_t *lock, int result)
{
    co_task *self = !result && unlikely(lock->__data.__shared) ? present_task() : NULL;
    if (!self)
        return holder_note(result);
    cogo_deed_take(self, lock, NULL);
    return 0;
}

static const void *writers_address(const pthread_rwlock_t *lock)
{
    return (const char *)lock + 1;
}

static void wake_waiters(const pthread_rwlock_t *lock)
{
    if (!lot_may_hold(lock))
        return;
    cogo_lot_wake(lock, EVERYONE);
    cogo_lot_wake(writers_address(lock), 1);
}

/* A writer that has given up may have been all that kept the others out. */
static int after_timed_write(const pthread_rwlock_t *lock, int result)
{
    if (result == ETIMEDOUT)
        wake_waiters(lock);
    return result;
}

static int try_read(void *object)
{
    pthread_rwlock_t *lock = object;
    /* Seq_cst: as lot.h says of a release. */
    return atomic_load(WAITING_WRITERS(lock)) ? EBUSY
                                              : IN_LIBC(lock, REAL(pthread_rwlock_tryrdlock)(lock));
}

static int try_write(void *object)
{
    pthread_rwlock_t *lock = object;
    int result = IN_LIBC(lock, REAL(pthread_rwlock_trywrlock)(lock));
    co_task *self = result ? NULL : present_task();
    if (self)
        store_relaxed(WRITING_TASK(lock), self->id);
    return result;
}

/* Tasks of two processes may have the same id. */
static bool is_writer(pthread_rwlock_t *lock, co_task *self)
{
    return load_relaxed(WRITING_TASK(lock)) == self->id &&
           __atomic_load_n(&lock->__data.__cur_writer, __ATOMIC_RELAXED) ==
               IN_LIBC(lock, cogo_identity_owner_id());
}

static int acquire(co_task *self, pthread_rwlock_t *lock, bool writing, struct moment until)
{
    int (*attempt)(void *) = writing ? try_write : try_read;
    int result = attempt(lock);
    if (likely(result != EBUSY))
        return note_taken(lock, result);
    if (is_writer(lock, self))
        return EDEADLK;
    bool shared = lock->__data.__shared;
    bool bars_readers =
        writing && !shared && lock->__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP;
    if (bars_readers)
        atomic_fetch_add(WAITING_WRITERS(lock), 1);
    struct lot_wait wait = {writing ? writers_address(lock) : lock, WAIT_THREAD_LOCK,
                            .until = until};
    result = note_taken(lock, cogo_lot_await(self, wait, shared, attempt, lock));
    if (bars_readers)
        atomic_fetch_sub(WAITING_WRITERS(lock), 1);
    return writing ? after_timed_write(lock, result) : result;
}

HOOK int pthread_rwlock_rdlock(pthread_rwlock_t *lock)
{
    co_task *self = hooked_task();
    if (self)
        return acquire(self, lock, false, NO_TIMEOUT);
    return note_taken(lock, IN_LIBC(lock, REAL(pthread_rwlock_rdlock)(lock)));
}

HOOK int pthread_rwlock_wrlock(pthread_rwlock_t *lock)
{
    co_task *self = hooked_task();
    if (self)
        return acquire(self, lock, true, NO_TIMEOUT);
    return note_taken(lock, IN_LIBC(lock, REAL(pthread_rwlock_wrlock)(lock)));
}

HOOK int pthread_rwlock_tryrdlock(pthread_rwlock_t *lock)
{
    return note_taken(lock, try_read(lock));
}

HOOK int pthread_rwlock_trywrlock(pthread_rwlock_t *lock)
{
    return note_taken(lock, try_write(lock));
}

HOOK int pthread_rwlock_timedrdlock(pthread_rwlock_t *lock, const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(CLOCK_REALTIME, time))
        return acquire(self, lock, false, to_moment(CLOCK_REALTIME, time));
    return note_taken(lock, IN_LIBC(lock, REAL(pthread_rwlock_timedrdlock)(lock, time)));
}

HOOK int pthread_rwlock_timedwrlock(pthread_rwlock_t *lock, const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(CLOCK_REALTIME, time))
        return acquire(self, lock, true, to_moment(CLOCK_REALTIME, time));
    return after_timed_write(
        lock, note_taken(lock, IN_LIBC(lock, REAL(pthread_rwlock_timedwrlock)(lock, time))));
}

HOOK int pthread_rwlock_clockrdlock(pthread_rwlock_t *lock, clockid_t clock,
                                    const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(clock, time))
        return acquire(self, lock, false, to_moment(clock, time));
    return note_taken(lock, IN_LIBC(lock, REAL(pthread_rwlock_clockrdlock)(lock, clock, time)));
}

HOOK int pthread_rwlock_clockwrlock(pthread_rwlock_t *lock, clockid_t clock,
                                    const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(clock, time))
        return acquire(self, lock, true, to_moment(clock, time));
    int result =
        note_taken(lock, IN_LIBC(lock, REAL(pthread_rwlock_clockwrlock)(lock, clock, time)));
    return after_timed_write(lock, result);
}

HOOK int pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
    if (unlikely(load_relaxed(WRITING_TASK(lock))))
        store_relaxed(WRITING_TASK(lock), 0);
    co_task *self = unlikely(lock->__data.__shared) ? present_task() : NULL;
    if (self)
        cogo_deed_give_up(self, lock);
    else
        holder_note_unlock();
    int result = IN_LIBC(lock, REAL(pthread_rwlock_unlock)(lock));
    wake_waiters(lock);
    return result;
}
