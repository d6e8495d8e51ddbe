/* What inherited values need of task-local ones. */
#pragma once

#include "sched/task.h"

/* For a task that is ending: takes one step in ending its local values. Returns false if there is
 * none left to take. */
bool cogo_locals_finish_one(co_task *task);
