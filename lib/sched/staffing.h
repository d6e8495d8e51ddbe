/* How many threads run tasks: the regular workers, whose number may change, and the spares.
 *
 * The first regular_workers() places in the array are the regular ones. A worker in any later place
 * is hired while a task holds another up, and dismissed afterwards. A thread that has ever been a
 * regular worker lasts until the runtime stops, so anybody may send it a task or leave a descriptor
 * with it. A spare retires once it is dismissed and no task is pinned to it. */
#pragma once

#include "sched/worker.h"

/* What the monitor has found, of the workers that are hired. */
struct workforce {
    int hired;
    int blocked, computing; /* those that a task holds up */
    bool work_waits;        /* and no worker is idle */
};

/* The monitor's. Valid when zeroed. */
struct staffing {
    int64_t needed_at; /* when all of the hired ones were last needed */
    int64_t next_quota_check;
    int batch; /* how many were hired last time, while they all go on to block */
    bool reported_cap;
};

/* Hires and dismisses spares. Returns when it next has something to do. */
int64_t cogo_spares_balance(struct staffing *staffing, const struct workforce *found, int64_t now);

/* Once a second, makes the number of workers that of the usable cores, unless the user has set it.
 */
void cogo_follow_quota(struct staffing *staffing, int64_t now);
