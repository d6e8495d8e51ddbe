/* A thread's processor time.
 *
 * Reading the kernel's clock is a system call, and most threads never ask. So until one has been
 * asked about, its turns are timed by the monotonic clock, which also counts any time for which its
 * worker was blocked or preempted. */
#pragma once

#include "base/spinlock.h"

struct cpu_clock {
    struct spinlock lock; /* guards all but the last */
    bool is_exact, in_turn;
    int thread_id; /* of the kernel thread, during a turn */
    int64_t total; /* of the turns that have ended */
    int64_t began;
    _Atomic int64_t reported;
};

void cogo_cpu_clock_turn(struct cpu_clock *clock, bool begins);
/* From any thread or handler. */
int64_t cogo_cpu_clock_read(struct cpu_clock *clock);
