/* Maintenance: what a busy worker does every few tens of microseconds, so that nobody starves. */
#pragma once

#include "sched/worker.h"

/* Lives on the scheduler's stack. Valid when zeroed. */
struct fairness {
    int64_t polled_at;
    int64_t busy_since;  /* when the worker last had nothing to run */
    int64_t next_search; /* of the queue, for tasks to hand on */
    int64_t next_round;
    uint64_t dequeued_before; /* at the last maintenance */

    /* What was waiting when the last round began. */
    int64_t deque_mark;
    uint64_t queue_mark;

    /* Turns that are owed to those of them that still wait. */
    int deque_turns;
    int64_t deque_bottom;
    int64_t queue_turns;
};

/* Fires timers, collects events and tasks from other threads, and shares a backlog. Returns a task
 * that has waited too long and must run now, or NULL. */
co_task *cogo_maintenance(struct worker *worker, struct fairness *fairness);
