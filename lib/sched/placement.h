/* Spreading the tasks that stealing cannot spread.
 *
 * A task that parks while pinned, in a hook or on a shared stack, tends to stay for good. It
 * counts as a resident of its worker until it ends or moves. A worker with clearly more residents
 * than another sends new tasks there, and residents that yield while unpinned. */
#pragma once

#include "sched/worker.h"

static inline bool worker_may_be_crowded(struct executor *executor)
{
    return load_relaxed(&executor->residents) > 1;
}

/* Sends an unpinned NEW or READY task to a less crowded worker, if it finds one. */
bool cogo_place_elsewhere(struct worker *worker, co_task *task);

/* Both concern the task's current worker. */
static inline void resident_add(co_task *task)
{
    task->resident = true;
    atomic_fetch_add_explicit(&load_relaxed(&task->executor)->residents, 1, memory_order_relaxed);
}

void cogo_resident_remove(co_task *task);
