/* Putting workers to sleep, and waking them.
 *
 * Whoever offers work stores it and then reads `searchers` and `count`. A worker that gives up
 * changes those and then looks for work once more. All of these accesses are seq_cst, so one of
 * the two sees the other. Waking costs microseconds, so nobody is woken while somebody searches;
 * in return, the last searcher to find work wakes another if more is on offer.
 *
 * A worker's inbox and its `sleeping` flag form a second pair of the same kind. */
#pragma once

#include "sched/worker.h"

struct idle_workers {
    CACHE_ALIGNED _Atomic int count;
    _Atomic int searchers;
    struct spinlock lock;
    struct worker *first;
};

extern HIDDEN struct idle_workers cogo_idle;

/* Takes a worker off the idle list, counted as a searcher, for the caller to kick. NULL if there
 * is none, or if somebody is searching already. */
struct worker *cogo_idle_recruit(void);
void cogo_idle_wake_one(void);

/* Makes a worker look at its inbox, its timers and its role. Safe in a signal handler. */
void cogo_idle_kick(struct worker *worker);

/* After offering work that any worker may take. */
static inline void idle_notify(void)
{
    chaos_point();
    if (unlikely(atomic_load(&cogo_idle.count) && !atomic_load(&cogo_idle.searchers)))
        cogo_idle_wake_one();
}

/* Lists the worker as idle, and counts it out of the searchers if it was one. */
void cogo_idle_join(struct worker *worker, bool searching);
/* Returns true if the worker was recruited meanwhile, and so is a searcher. */
bool cogo_idle_leave(struct worker *worker);
