/* Wait groups: waiting until a count of jobs reaches zero. */
#ifndef COGO_WAITGROUP_H
#define COGO_WAITGROUP_H

#include <cogo/deadline.h>

/** Valid when zeroed, reusable, and needs no destructor. One that is waited on must not lie in a
 * shared stack. */
typedef struct co_waitgroup {
    uint64_t word;
    struct cogo_waiter *waiters;
} co_waitgroup;

/** Adds `count`, which may be negative, to the count. Going below zero aborts. */
CO_API void co_waitgroup_add(co_waitgroup *group, int count);

/** Takes one from the count. */
CO_API void co_waitgroup_done(co_waitgroup *group);

/** Waits until the count is zero. Returns 0, -ETIMEDOUT or -ECANCELED. */
CO_API int co_waitgroup_wait(co_waitgroup *group, co_deadline deadline);

#endif
