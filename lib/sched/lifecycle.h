/* The steps by which lib/runtime.c starts and stops the workers and the monitor. */
#pragma once

#include "sched/executor.h"

/* Sets up the array of workers, and starts the regular ones. Returns 0 or a negative errno value.
 */
int cogo_workers_start(void);
/* The phase is PHASE_EXITING, and the monitor has ended. Returns once the threads have ended. */
void cogo_workers_stop(void);
void cogo_workers_free(void);

/* Returns 0 or a negative errno value. */
int cogo_monitor_start(void);
/* The phase is PHASE_EXITING. Does nothing if there is no monitor. */
void cogo_monitor_stop(void);
/* Frees what it used: once the workers have ended, or in a child of fork. */
void cogo_monitor_free(void);

/* Afterwards, a worker that is under its queue lock sees what the caller has stored before. */
void cogo_wait_out_queue_locks(void);
/* Whether there has been a moment at which every task that was spawned had ended, or with
 * `or_doze` had ended or was dozing (spawn.h). */
bool cogo_all_tasks_have_ended(bool or_doze);

/* In a child of fork: abandons the parent's executors and tasks. */
void cogo_scheduler_forget(void (*forget_reactor)(struct reactor *reactor));
