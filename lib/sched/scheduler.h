/* A worker's main loop: find a task, run it, and sleep when there is none. */
#pragma once

#include "sched/worker.h"

/* Returns when the runtime exits, or when a spare retires. */
void cogo_scheduler_run(struct worker *worker);
