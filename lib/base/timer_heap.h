/* Deadlines, in a four-ary min-heap.
 *
 * A timer is known by a ticket, and a dense array says where in the heap each ticket is: keeping
 * that in the timers' owners would touch a cold record for every move. The slots hold every ticket
 * once, those beyond `count` being the free ones.
 *
 * A timeout is nearly always withdrawn long before it is due. So a distant one is only staged: it
 * lies behind the heap, in no order, where adding and removing it move no other timer but the last.
 * When the earliest moment that was staged comes, those that are still there are sorted out. */
#pragma once

#include "base/clock.h"
#include "base/spinlock.h"

/* Lies in whatever the deadline belongs to. */
struct timer {
    uint32_t ticket;
};

struct timer_heap {
    struct spinlock lock; /* guards the rest, and the ticket of each timer in the heap */
    uint32_t count, capacity;
    uint32_t staged;         /* how many of the `count` timers, at the end, are not in the heap */
    int64_t staged_earliest; /* none of those is due before this, if there are any */
    struct timer_slot {
        int64_t deadline;
        uint32_t ticket;
    } * slots;
    uint32_t *places;         /* by ticket */
    struct timer **timers;    /* by ticket */
    _Atomic int64_t earliest; /* no timer is due before this; NEVER when empty; anyone may glance */
};

/* The caller holds the lock for all of these. Those that return false lack memory. */
bool cogo_timer_heap_reserve(struct timer_heap *heap, uint32_t more);
bool cogo_timer_heap_add(struct timer_heap *heap, struct timer *timer, int64_t deadline);
/* As cogo_timer_heap_add, for a timer that will probably be withdrawn. `now` may be a little old.
 */
bool cogo_timer_heap_stage(struct timer_heap *heap, struct timer *timer, int64_t deadline,
                           int64_t now);
/* Afterwards, for as long as `earliest` is `now` or before, it is the deadline of the first slot.
 */
void cogo_timer_heap_sort_out(struct timer_heap *heap, int64_t now);
/* Returns the timer at that index. */
struct timer *cogo_timer_heap_remove(struct timer_heap *heap, uint32_t index);
void cogo_timer_heap_destroy(struct timer_heap *heap);
