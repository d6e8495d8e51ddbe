/* Counting each task's processor time. */
#pragma once

#include "sched/task.h"

/* On the thread that runs the turn. Ending a turn that was not begun does nothing. */
void cogo_cpu_time_begin_turn(const co_task *task, int thread_id);
void cogo_cpu_time_end_turn(const co_task *task);
/* In a child of fork. */
void cogo_cpu_time_forget(void);
