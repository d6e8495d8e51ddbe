/* A timer is only a moment under a lock: a waiter parks until then, and takes the tick itself.
 * Every queued waiter thus wakes by `due`, and only a reset to an earlier moment must wake them. */
#pragma once

#include "sched/wait.h"

#include <cogo/timer.h>

struct co_timer {
    struct spinlock lock; /* guards the rest */
    int64_t due;          /* NEVER while stopped */
    int64_t period;       /* 0 for one shot */
    struct cogo_waiter *waiters;
};

/* Under the lock: takes the tick if it is due. Returns 0 or -EAGAIN. */
int cogo_timer_try(co_timer *timer, int64_t *tick);
