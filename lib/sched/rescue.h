/* The monitor's visits to a worker that is held up in one task. */
#pragma once

#include "sched/worker.h"

/* Moves the worker's unpinned tasks to the global queue, and dispatches its events if it has any.
 * *queued remembers what the queue had seen, so that pinned tasks alone cause no further visit.
 * Returns false if the worker could not be visited. */
bool cogo_rescue(struct worker *worker, bool has_events, uint64_t *queued);

/* If the worker's task has woken another and runs on, as in a pipeline, lets an idle worker have
 * that one, and the next few as well. */
void cogo_rescue_lingering(struct worker *worker);

/* Counts the worker's task as a hog, and names it if the settings say so. */
void cogo_report_hog(struct worker *worker);
