/* How an idle worker does the work of a busy one.
 *
 * A worker is held while it stays in one task for longer than a few tens of microseconds. It then
 * neither polls its reactor nor fires its timers, and its private queues stand still. So while any
 * worker is awake, one of the idle ones is the standby, which looks at them every 80 microseconds
 * or so. It waits on the reactors and timers of those that are held as well as on its own. */
#pragma once

#include "sched/worker.h"

/* Workers beyond these are the monitor's alone to watch, as there may be thousands of spares. */
static inline int standby_range(void)
{
    return (int)earlier(staffed_workers(), 2 * (int64_t)regular_workers());
}

/* For a worker that has just become the standby. Fills in the reactors that it is to wait on, and
 * returns when it is to look again. */
int64_t cogo_standby_plan(struct worker *standby, struct poll_set *watched);

/* For a worker that has run dry: takes the events, the due timers and the queued tasks of a held
 * worker. `watched` is what its last wait found, and is emptied. Returns true if it now has tasks
 * in its queue. */
bool cogo_standby_take_over(struct worker *worker, struct poll_set *watched);
