/* Counting each task's processor time. */
#pragma once

#include "sched/task.h"

/* On the thread that runs the turn. Ending a turn that was not begun does nothing. */
void cogo_cpu_time_begin_turn(const co_task *task, int thread_id);
void cogo_cpu_time_end_turn(const co_task *task);
/* In a child of fork. */
void cogo_cpu_time_forget(void);

/* The kernel's clock for the processor time of a thread of this process. It is the number that
 * pthread_getcpuclockid makes, for a thread that is known only by its id. */
static inline int thread_cpu_clock(int thread_id)
{
    enum { OF_ONE_THREAD = 4, SCHEDULED_TIME = 2 };
    return (int)(~(unsigned)thread_id << 3) | OF_ONE_THREAD | SCHEDULED_TIME;
}
