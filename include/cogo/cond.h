/* Condition variables. */
#ifndef COGO_COND_H
#define COGO_COND_H

#include <cogo/mutex.h>

/** Valid when zeroed, and needs no destructor. It may be freed as soon as all of its waiters have
 * been signalled. One that is waited on must not lie in a shared stack. */
typedef struct co_cond {
    uint64_t word;
    struct cogo_waiter *waiters;
} co_cond;

/** Unlocks the mutex and waits, as one step. Whatever it returns, the mutex is locked again.
 * Returns 0 only after a signal or a broadcast; another task may have had the mutex since, so test
 * the condition in a loop. A wait that gives -ETIMEDOUT or -ECANCELED has used up no signal. */
CO_API int co_cond_wait(co_cond *cond, co_mutex *mutex, co_deadline deadline);

/** Wakes the longest waiter, if there is one. If that is pinned to a worker that another task holds
 * up, the next waiter is woken too. The mutex need not be held. Never switches. */
CO_API void co_cond_signal(co_cond *cond);

/** Wakes all waiters. The mutex need not be held. Never switches. */
CO_API void co_cond_broadcast(co_cond *cond);

#endif
