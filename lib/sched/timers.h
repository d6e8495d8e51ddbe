/* The deadline of a parked task. Its timer is in the heap of the worker where it parked; the task
 * withdraws it from wherever it resumes. */
#pragma once

#include "sched/executor.h"

/* Returns false when there is no memory. */
bool cogo_timer_arm(struct executor *executor, co_task *task, int64_t deadline);
void cogo_timer_withdraw(co_task *task);

static inline bool timers_are_due(struct executor *executor, int64_t now)
{
    return load_relaxed(&executor->timers.earliest) <= now;
}

/* Wakes the tasks whose deadline is `now` or earlier. For the owner or the monitor. Returns how
 * many timers fired. */
int cogo_timers_fire(struct executor *executor, int64_t now);

/* Moves all of a spare's timers to the first worker. Returns false when there is no memory. */
bool cogo_timers_hand_over(struct worker *spare);
