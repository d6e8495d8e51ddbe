/* Taking work from another worker. A steal takes tasks from its deque, at any time. A rescue takes
 * what is private to it, and is for a worker that stays in one task. */
#pragma once

#include "sched/run_queue.h"
#include "sched/worker.h"

struct theft {
    co_task *task;  /* to run now */
    int count;      /* with those that went into the thief's own deque */
    bool contested; /* there was work, but its owner or another thief was quicker */
};

struct theft cogo_steal(struct worker *thief);

/* How many wake-ups go to the deque once a worker is seen to run on after waking a task. */
enum { EAGER_WAKES = 256 };

/* Rescues. The standby and the monitor both make them. */

/* A glance, which saves a rescue's system call when nothing has been queued since the last. */
static inline bool rescue_may_find_tasks(struct worker *worker, enum rescue_reach reach)
{
    return load_relaxed(&worker->executor.run_next) || load_relaxed(&worker->executor.inbox) ||
           (queue_length(&worker->executor) &&
            load_relaxed(&worker->marks[reach].queued) != load_relaxed(&worker->executor.queued));
}

/* The owner may be waiting for the rescuer, and each task's record is likely to be cold. */
enum { SEARCHED_PER_RESCUE = 16384 };

/* Takes what it may from run_next, the inbox and the next so many tasks of the queue. It takes
 * nothing if the queue lock is busy. The caller goes on at its next look. */
struct task_list cogo_rescue_tasks(struct worker *worker, enum rescue_reach reach);

/* Dispatches the worker's events, unless `watched` says that it has none. */
void cogo_rescue_events(struct worker *worker, const struct poll_set *watched);

/* Moves tasks from the deque to the global queue. Busy workers look at that, but never steal. */
void cogo_rescue_deque(struct worker *worker);

/* If the worker's task has woken another and runs on, as in a pipeline, lets an idle worker have
 * that one, and the next few as well. */
void cogo_rescue_lingering(struct worker *worker);

/* Counts the worker's task as a hog, and names it if the settings say so. */
void cogo_report_hog(struct worker *worker);
