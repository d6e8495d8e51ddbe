/* A mutex that parks only the task that waits for it. */
#ifndef COGO_MUTEX_H
#define COGO_MUTEX_H

#include <cogo/deadline.h>

/** Valid when zeroed, and needs no destructor. Not recursive. It may be held across any wait, and
 * unlocked by another task. One that is waited for must not lie in a shared stack. */
typedef struct co_mutex {
    uint64_t word;
    struct cogo_waiter *waiters;
} co_mutex;

/** Locks, however long that takes: cancellation and limits do not apply. */
CO_API void co_mutex_lock(co_mutex *mutex);

/** Locks if the mutex is free. Returns 0 or -EBUSY, and never switches. */
CO_API int co_mutex_trylock(co_mutex *mutex);

/** Locks, or gives -ETIMEDOUT or -ECANCELED. */
CO_API int co_mutex_timedlock(co_mutex *mutex, co_deadline deadline);

/** Unlocks. Unlocking a free mutex aborts. */
CO_API void co_mutex_unlock(co_mutex *mutex);

#endif
