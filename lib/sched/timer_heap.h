/* The deadlines of parked tasks, in a four-ary min-heap. Each worker has one. */
#pragma once

#include "base/clock.h"
#include "sched/task.h"

struct timer_heap {
    struct spinlock lock; /* guards the rest, and the timer_index of each task in the heap */
    uint32_t count, capacity;
    struct timer_slot {
        int64_t deadline;
        co_task *task;
    } * slots;
    _Atomic int64_t earliest; /* NEVER when empty; anyone may glance */
};

/* The caller holds the lock for all of these. Those that return false lack memory. */
bool cogo_timer_heap_reserve(struct timer_heap *heap, uint32_t more);
bool cogo_timer_heap_add(struct timer_heap *heap, co_task *task, int64_t deadline);
void cogo_timer_heap_remove(struct timer_heap *heap, uint32_t index);
