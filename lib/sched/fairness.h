/* Maintenance: what a busy worker does every few tens of microseconds, so that nobody starves. */
#pragma once

#include "sched/priority.h"

/* Lives on the scheduler's stack. Valid when zeroed. */
struct fairness {
    int64_t polled_at;
    int polled_events;        /* how many that poll found */
    uint64_t polled_mark;     /* the queue's count of arrivals after it */
    int64_t busy_since;       /* when the worker last had nothing to run */
    int64_t next_search;      /* of the queue, for tasks to hand on */
    uint64_t progress_before; /* at the last maintenance */

    enum { USUAL_ORDER, DEQUE_OVERDUE, QUEUE_OVERDUE } part; /* of the round */
    int64_t part_ends;

    /* What was waiting when this round began, and when the last one did. */
    int64_t deque_mark, deque_overdue;
    uint64_t queue_mark, queue_overdue;
    int64_t deque_bottom; /* when the last overdue task was taken from the deque */

    struct ranking ranking;
};

/* Wakes the tasks for a batch from the worker's own reactor. The second polls that for one. */
void cogo_dispatch_events(struct worker *worker, struct fairness *fairness,
                          const struct poll_batch *batch);
void cogo_collect_events(struct worker *worker, struct fairness *fairness);

/* Fires timers, collects events and tasks from other threads, and shares a backlog. Returns a task
 * that must run now, because of its class or because it has waited too long, or else NULL. */
co_task *cogo_maintenance(struct worker *worker, struct fairness *fairness);
