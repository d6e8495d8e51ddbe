/* Counting semaphores. */
#ifndef COGO_SEMAPHORE_H
#define COGO_SEMAPHORE_H

#include <cogo/deadline.h>

/** Valid when zeroed, with no permits, and needs no destructor. Waiters are served in order, so
 * small requests cannot starve a large one. Only a waiter that is pinned to a worker that another
 * task holds up is passed over. One that is waited on must not lie in a shared stack. */
typedef struct co_semaphore {
    uint64_t word;
    struct cogo_waiter *waiters;
} co_semaphore;

/* clang-format off */
/** Initialises a semaphore with this many permits. */
#define CO_SEMAPHORE_INIT(permits) {UINT64_C(4) * (permits), NULL}
/* clang-format on */

/** Waits for `count` permits and takes them all at once. Returns 0, or else takes none and gives
 * -ETIMEDOUT, -ECANCELED or -EINVAL. */
CO_API int co_semaphore_acquire(co_semaphore *semaphore, int count, co_deadline deadline);

/** Takes `count` permits if they are there and nobody waits. Returns 0, -EBUSY or -EINVAL, and
 * never switches. */
CO_API int co_semaphore_tryacquire(co_semaphore *semaphore, int count);

/** Adds `count` permits, which the caller need not have taken. A negative count aborts. Never
 * switches. */
CO_API void co_semaphore_release(co_semaphore *semaphore, int count);

#endif
