/* Priorities.
 *
 * Normal tasks use the run queues, and pay one test for the existence of others. Every other task
 * is ranked: it waits in the queue of its level, which all workers share unless it is pinned, and
 * its turns begin and end in the scheduler. That serves the highest level at which a task waits.
 * A level that has been passed over for 8 ms gets the next millisecond, so none starves.
 *
 * A task that holds a lock, or waits for one, waits at a level of its own beside its
 * class. While a task of a higher class waits for any lock, that level ranks with it. So nobody
 * has to know who holds which lock, and the readers of an rwlock are covered too. */
#pragma once

#include "sched/operations.h"
#include "sched/worker.h"

struct ranked_tasks {
    CACHE_ALIGNED _Atomic unsigned levels; /* a bit for each queue that holds a task */
    struct spinlock lock;
    _Atomic uint64_t length;
    struct task_list queues[LEVELS];
    CACHE_ALIGNED _Atomic int lock_waiters[PRIORITY_CLASSES];
};

extern HIDDEN struct ranked_tasks cogo_ranked;

/* Lives on the scheduler's stack. Valid when zeroed. */
struct ranking {
    int64_t passed_over_since[LEVELS];
    int64_t owed_until;
    enum level owed;
    uint64_t choices, served_in[LEVELS];
};

/* For whoever holds the task. */
static inline bool task_is_ranked(const co_task *task)
{
    if (likely(!task->rank))
        return false;
    bool urgent_in_use = load_relaxed(&cogo_priorities_in_use) & 1U << CLASS_URGENT;
    return (task->priority != CLASS_NORMAL || urgent_in_use) && !cogo_scheduler.is_simulated;
}

static inline bool ranked_tasks_are_on_offer(void)
{
    /* Seq_cst: handshake 1 in scheduler.c. */
    return atomic_load(&cogo_ranked.levels);
}

/* A glance at the levels at which ranked tasks wait that this worker could run. */
static inline unsigned ranked_levels(struct worker *worker)
{
    return load_relaxed(&cogo_ranked.levels) | load_relaxed(&worker->pinned_levels);
}

/* Queues a ranked task. `worker` is the caller's, without its queue lock, and the task may run
 * there. It is NULL for a caller that is no worker, and the task is then not pinned. */
void cogo_priority_push(struct worker *worker, co_task *task);
/* For the owner under the queue lock, or a remote holder. */
void cogo_priority_push_pinned(struct worker *worker, co_task *task);

/* From the scheduler: the ranked task that is to run now. NULL means that normal tasks come first,
 * or if `no_normal_task` is set, that there is no ranked one either. */
co_task *cogo_priority_choose(struct worker *worker, struct ranking *ranking, bool no_normal_task);

/* Whether the running task may be keeping one of a higher class waiting. */
bool cogo_priority_is_outranked(struct worker *worker, const co_task *running);

/* Gives a new task the class that `asked` names, or else the caller's. */
void cogo_priority_assign(co_task *task, co_priority asked);
