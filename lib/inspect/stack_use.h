/* Measuring how deep the tasks of each function go. A stack is all zeros below a task's frames
 * when the task is given it, so the lowest word that is not zero marks the deepest call. */
#pragma once

#include "sched/executor.h"

/* Switches the measuring on or off. What has been measured stays, and is printed at exit. */
void cogo_stack_use_enable(bool on);
/* In the scheduler, before each turn. */
void cogo_stack_use_prepare(struct executor *executor, co_task *task);
/* In the task: as it ends, and on a shared stack after each turn. */
void cogo_stack_use_measure(struct executor *executor, co_task *task, bool ending);
/* In a child of fork. */
void cogo_stack_use_forget(void);
