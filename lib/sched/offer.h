/* Offers: what keeps a lock from being lost to a waiter that cannot run.
 *
 * A release gives something to the waiter that it wakes: the lock, a permit, or just the turn to
 * try. An unpinned waiter always finds a worker. A pinned one may sit behind a hog for any length
 * of time, so what it is given is only on offer. It accepts the offer when it runs. If its worker
 * gets stuck first, the monitor recalls the offer, which releases the object on the waiter's behalf
 * and so serves the next in line.
 *
 *   releaser:  claim the waiter and take it off the queue; offer_make; wake it
 *   waiter:    offer_park, and wait afresh if that gives OFFER_RECALLED
 *
 * The waiter cannot return from offer_park during a recall, so its object is still there. */
#pragma once

#include "sched/operations.h"
#include "sched/wait.h"

/* Above the outcomes that objects use. */
enum { OFFER_MADE = 1 << 8, OFFER_RECALLED = 1 << 9 };

/* Runs in the monitor, and takes back what the task was given. It may wake tasks and make offers,
 * and returns false if the task is to keep what it has. */
typedef bool offer_recall(co_task *task);

void cogo_offer_make(co_task *task, offer_recall *recall);
int cogo_offer_accept(co_task *self, int outcome);

/* For whoever has claimed a wait that was queued with the task's own waiter, before it wakes the
 * task. Safe in a signal handler. */
static inline void offer_make(co_task *task, offer_recall *recall)
{
    if (task_is_pinned(task))
        cogo_offer_make(task, recall);
}

/* As cogo_wait_park, but it may also give OFFER_RECALLED. */
static inline int offer_park(co_task *self, int64_t deadline)
{
    int outcome = cogo_wait_park(self, deadline);
    return outcome >= OFFER_MADE ? cogo_offer_accept(self, outcome) : outcome;
}

/* For a recall: what the task waited for, and the outcome with which its wait was claimed. */
static inline void *offer_object(const co_task *task)
{
    return (void *)load_relaxed(&task->awaited);
}

static inline int offer_outcome(const co_task *task)
{
    return task->outcome & ~OFFER_MADE;
}

/* For the monitor, at each sample that finds a worker stuck. */
void cogo_offers_recall(void);
