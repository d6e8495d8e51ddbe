/* The monitor's visits to a worker that is held up in one task. */
#pragma once

#include "sched/worker.h"

/* How a rescue left a worker's queue: holding only pinned tasks, which the next need not look at
 * again, though there may be millions. Valid when zeroed. */
struct rescue_mark {
    uint64_t queued;
    co_task *last;
};

/* Moves the worker's unpinned tasks to the global queue, and dispatches its events if it has any.
 * Returns false if the worker could not be visited. */
bool cogo_rescue(struct worker *worker, bool has_events, struct rescue_mark *mark);

/* If the worker's task has woken another and runs on, as in a pipeline, lets an idle worker have
 * that one, and the next few as well. */
void cogo_rescue_lingering(struct worker *worker);

/* Counts the worker's task as a hog, and names it if the settings say so. */
void cogo_report_hog(struct worker *worker);
