/* The deadlines of parked tasks, in a four-ary min-heap. Each worker has one.
 *
 * A timer is known by a ticket, and a dense array says where in the heap each ticket is: keeping
 * that in the tasks would touch a cold record for every move. The slots hold every ticket once,
 * those beyond `count` being the free ones.
 *
 * A timeout is nearly always withdrawn long before it is due. So a distant one is only staged: it
 * lies behind the heap, in no order, where adding and removing it move no other timer but the last.
 * When the earliest moment that was staged comes, those that are still there are sorted out. */
#pragma once

#include "base/clock.h"
#include "sched/task.h"

struct timer_heap {
    struct spinlock lock; /* guards the rest, and the timer_ticket of each task in the heap */
    uint32_t count, capacity;
    uint32_t staged;         /* how many of the `count` timers, at the end, are not in the heap */
    int64_t staged_earliest; /* none of those is due before this, if there are any */
    struct timer_slot {
        int64_t deadline;
        uint32_t ticket;
    } * slots;
    uint32_t *places;         /* by ticket */
    co_task **tasks;          /* by ticket */
    _Atomic int64_t earliest; /* no timer is due before this; NEVER when empty; anyone may glance */
};

/* The caller holds the lock for all of these. Those that return false lack memory. */
bool cogo_timer_heap_reserve(struct timer_heap *heap, uint32_t more);
bool cogo_timer_heap_add(struct timer_heap *heap, co_task *task, int64_t deadline);
/* As cogo_timer_heap_add, for a timer that will probably be withdrawn. `now` may be a little old.
 */
bool cogo_timer_heap_stage(struct timer_heap *heap, co_task *task, int64_t deadline, int64_t now);
/* Afterwards, for as long as `earliest` is `now` or before, it is the deadline of the first slot.
 */
void cogo_timer_heap_sort_out(struct timer_heap *heap, int64_t now);
/* Returns the task of the timer at that index. */
co_task *cogo_timer_heap_remove(struct timer_heap *heap, uint32_t index);
void cogo_timer_heap_destroy(struct timer_heap *heap);
