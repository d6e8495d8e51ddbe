/* How a new task comes by its spawner's inherited values. */
#pragma once

#include "sched/task.h"

/* Set for good by the first co_inherited_set or priority, so that spawns in other programs look no
 * further. A task with something to pass on has set it, or was spawned by one that had, so there is
 * nothing to order. */
extern HIDDEN _Atomic bool cogo_inheritance_in_use;

/* Sets *inheritance to NULL if the caller has no values, and else to a block for the call below,
 * or for cogo_free. Returns false if memory is short. */
bool cogo_inheritance_prepare(struct attachment **inheritance);
/* For the spawner, before it launches the task. */
void cogo_inheritance_grant(co_task *task, struct attachment *inheritance);
