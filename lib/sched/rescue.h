/* Taking work away from a worker that stays in one task. The standby and the monitor both do. */
#pragma once

#include "sched/run_queue.h"

/* A glance, which saves a rescue's system call when nothing has been queued since the last. */
static inline bool rescue_may_find_tasks(struct worker *worker, enum rescue_reach reach)
{
    return load_relaxed(&worker->executor.run_next) || load_relaxed(&worker->executor.inbox) ||
           (queue_length(&worker->executor) &&
            (load_relaxed(&worker->mark.reach) < reach ||
             load_relaxed(&worker->mark.queued) != load_relaxed(&worker->executor.queued)));
}

/* Takes what it may from run_next, the inbox and the queue. It takes nothing if the queue lock is
 * busy, so the caller tries again at its next look. */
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
