/* A lock for many readers or one writer. */
#ifndef COGO_RWLOCK_H
#define COGO_RWLOCK_H

#include <cogo/deadline.h>

/** Valid when zeroed, and needs no destructor. Readers and writers take turns, so neither starves:
 * a waiting writer holds off new readers, and hence a reader must not lock a second time. It may be
 * held across any wait, and unlocked by another task. One that is waited for must not lie in a
 * shared stack. */
typedef struct co_rwlock {
    uint64_t word;
    struct cogo_waiter *readers, *writers;
} co_rwlock;

/** Locks for reading, however long that takes: cancellation and limits do not apply. */
CO_API void co_rwlock_rdlock(co_rwlock *lock);

/** Locks for reading if no writer holds the lock or waits for it. Returns 0 or -EBUSY, and never
 * switches. */
CO_API int co_rwlock_tryrdlock(co_rwlock *lock);

/** Locks for reading, or gives -ETIMEDOUT or -ECANCELED. */
CO_API int co_rwlock_timedrdlock(co_rwlock *lock, co_deadline deadline);

/** Gives up a lock for reading. Aborts if there is none. */
CO_API void co_rwlock_rdunlock(co_rwlock *lock);

/** Locks for writing, however long that takes: cancellation and limits do not apply. */
CO_API void co_rwlock_wrlock(co_rwlock *lock);

/** Locks for writing if the lock is free. Returns 0 or -EBUSY, and never switches. */
CO_API int co_rwlock_trywrlock(co_rwlock *lock);

/** Locks for writing, or gives -ETIMEDOUT or -ECANCELED. */
CO_API int co_rwlock_timedwrlock(co_rwlock *lock, co_deadline deadline);

/** Gives up the lock for writing. Aborts if there is none. */
CO_API void co_rwlock_wrunlock(co_rwlock *lock);

#endif
