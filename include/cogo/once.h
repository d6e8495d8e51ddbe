/* Initialising something once, with a function that may wait. */
#ifndef COGO_ONCE_H
#define COGO_ONCE_H

#include <cogo/deadline.h>

/** Valid when zeroed, and needs no destructor. One that is waited on must not lie in a shared
 * stack. */
typedef struct co_once {
    uint64_t word;
    struct cogo_waiter *waiters;
} co_once;

/** Calls fn(arg) in the caller, unless such a call has succeeded before, and waits while another is
 * under way. fn must return: 0 for success, or else an error, which goes to its own caller alone
 * while the next in line tries afresh. So one cancelled task does not spoil it for all.
 *
 * Returns 0 once a call has succeeded, fn's error, -ECANCELED, -ETIMEDOUT (the deadline bounds the
 * wait, not fn), -EDEADLK from inside fn, or -EINVAL. */
CO_API int co_once_call(co_once *once, int (*fn)(void *arg), void *arg, co_deadline deadline);

#endif
