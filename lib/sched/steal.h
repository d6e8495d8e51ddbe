/* Taking tasks from other workers' deques. */
#pragma once

#include "sched/worker.h"

struct theft {
    co_task *task;  /* to run now */
    int count;      /* with those that went into the thief's own deque */
    bool contested; /* there was work, but its owner or another thief was quicker */
};

struct theft cogo_steal(struct worker *thief);

/* How many wake-ups go to the deque once a worker is seen to run on after waking a task. */
enum { EAGER_WAKES = 256 };
