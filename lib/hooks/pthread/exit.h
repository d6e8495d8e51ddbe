/* A task's chain of clean-up handlers, which cogo-run carries into a child of fork. */
#pragma once

#include "sched/task.h"

void *cogo_cleanups_get(co_task *self);
/* For a task that has not been launched. Without memory the handlers are lost. */
void cogo_cleanups_set(co_task *task, void *innermost);
