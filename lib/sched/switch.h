/* Moving a worker from one task to the next. */
#pragma once

#include "sched/executor.h"

/* From the scheduler: runs a task that it has picked. Returns when some task comes back to the
 * scheduler, perhaps with another in `chosen`. */
void cogo_switch_from_scheduler(struct executor *executor, co_task *task);

/* Whether the running task has had its time slice, counted from the first call in its turn. */
bool cogo_slice_is_spent(struct executor *executor);

/* Ends the calling task with `result`, without unwinding its stack. */
NORETURN void cogo_task_exit(void *result);
