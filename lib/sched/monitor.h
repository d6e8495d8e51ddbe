/* The monitor: a thread that watches busy workers, and sleeps while all of them rest. */
#pragma once

#include "sched/worker.h"

extern HIDDEN _Atomic bool cogo_monitor_asleep;

/* Returns 0 or a negative errno value. */
int cogo_monitor_start(void);
/* The phase is PHASE_EXITING. Does nothing if there is no monitor. */
void cogo_monitor_stop(void);
/* Frees what it used: once the workers have ended, or in a child of fork. */
void cogo_monitor_free(void);
void cogo_monitor_rouse(void);

/* A worker stops resting. */
static inline void monitor_note_activity(struct worker *worker)
{
    /* Seq_cst, twice: the monitor sets its flag, and then reads every worker's. */
    atomic_store(&worker->resting, false);
    if (unlikely(atomic_load(&cogo_monitor_asleep)))
        cogo_monitor_rouse();
}
