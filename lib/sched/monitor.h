/* The monitor: a thread that watches busy workers, and sleeps while all of them are parked. */
#pragma once

#include "sched/worker.h"

extern HIDDEN _Atomic bool cogo_monitor_asleep;

void cogo_monitor_rouse(void);

/* A worker is no longer parked. */
static inline void monitor_note_activity(struct worker *worker)
{
    /* Seq_cst, twice: the monitor sets its flag, and then reads every worker's. */
    atomic_store(&worker->parked, false);
    if (unlikely(atomic_load(&cogo_monitor_asleep)))
        cogo_monitor_rouse();
}
