/* A timer is only a moment under a lock: a waiter parks until then, and takes the tick itself.
 *
 * Only one waiter in each group (sync/grouped_queue.h) does so, its timekeeper. The others park
 * until their own deadlines. A timekeeper stays one until its call returns, and then wakes the next
 * waiter to take its place. So a tick costs the same however many wait for it. */
#pragma once

#include "sync/grouped_queue.h"

#include <cogo/timer.h>

struct co_timer {
    struct spinlock lock; /* guards the rest */
    int64_t due;          /* NEVER while stopped */
    int64_t period;       /* 0 for one shot */
    struct cogo_waiter *waiters;
};

/* Under the lock: takes the tick if it is due. Returns 0 or -EAGAIN. */
int cogo_timer_try(co_timer *timer, int64_t *tick);

/* These two are called under the lock. `keeps_time` is false when the caller's call begins. The
 * first returns the moment by which the waiter must wake. */
int64_t cogo_timer_add_waiter(co_timer *timer, struct cogo_waiter *waiter, bool keeps_time);
/* Returns whether the waiter is a timekeeper now. */
bool cogo_timer_remove_waiter(co_timer *timer, struct cogo_waiter *waiter);

/* For a timekeeper whose call returns. */
void cogo_timer_hand_over(co_timer *timer, co_task *self);
