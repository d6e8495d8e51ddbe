/* The workers that sleep, and how they are woken. The comment in scheduler.c has the handshakes. */
#pragma once

#include "sched/worker.h"

/* How long a busy worker may go before the standby looks at it. */
#define STANDBY_DELAY (50 * MICROSECOND)

struct idle_workers {
    CACHE_ALIGNED _Atomic int count;
    _Atomic int searchers;

    /* Written under the lock. Anyone may glance at the atomic ones. */
    struct spinlock lock;
    _Atomic bool covered; /* the standby is going to look soon */
    _Atomic(struct worker *) standby;
    struct worker *with_alarm, *without_alarm; /* newest first; only the first kind can stand by */
    int awake;
};

extern HIDDEN struct idle_workers cogo_idle;

/* A glance. */
static inline bool somebody_is_idle(void)
{
    return load_relaxed(&cogo_idle.count) || load_relaxed(&cogo_idle.searchers);
}

/* Takes a worker off the idle list, counted as a searcher, for the caller to kick. NULL if there
 * is none, or if somebody is searching already. */
struct worker *cogo_idle_recruit(void);
void cogo_idle_wake_one(void);

/* After offering work that any worker may take. */
static inline void idle_notify(void)
{
    chaos_point();
    /* Seq_cst, twice: handshake 1. */
    if (unlikely(atomic_load(&cogo_idle.count) && !atomic_load(&cogo_idle.searchers)))
        cogo_idle_wake_one();
}

/* Lists the worker as idle, and counts it out of the searchers if it was one. Returns true if it
 * has become the standby, which must not sleep for longer than its plan says. */
bool cogo_idle_join(struct worker *worker, bool searching);
/* Returns true if the worker was recruited meanwhile, and so is a searcher. */
bool cogo_idle_leave(struct worker *worker);

/* For a worker that begins or ceases to run without leaving or joining the list. */
void cogo_idle_count_in(void);
void cogo_idle_count_out(void);

void cogo_idle_set_alarm(struct worker *busy);

/* For a worker that is about to run tasks: sees to it that an idle one will look at it soon. */
static inline void idle_cover(struct worker *busy)
{
    /* Seq_cst, twice: handshake 4. */
    if (atomic_load(&cogo_idle.count) && !atomic_load(&cogo_idle.covered))
        cogo_idle_set_alarm(busy);
}

/* For the standby, before a long sleep. A worker that begins a turn later on sets its alarm. */
void cogo_idle_uncover(struct worker *standby);

/* How an idle worker does the work of a busy one.
 *
 * A worker is held while it stays in one task for longer than a few tens of microseconds. It then
 * neither polls its reactor nor fires its timers, and its private queues stand still. So while any
 * worker is awake, one of the idle ones is the standby, which looks at them every 80 microseconds
 * or so. It waits on the reactors and timers of those that are held as well as on its own. */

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
