/* Where runnable tasks wait for a worker. None of this can fail.
 *
 *   run_next   the task that the running one woke last; only a rescue takes it away
 *   deque      new tasks and displaced ones, newest first; other workers steal the oldest
 *   queue      tasks that yielded, were woken by an event, or are pinned, oldest first
 *   inbox      tasks that another thread sent to this worker; moves to the queue
 *   global     tasks for any worker, from plain threads and from stuck workers
 *
 * A worker takes from the first three in that order. fairness.c bounds how long that starves.
 * Urgent and background tasks have queues of their own, in priority.h. */
#pragma once

#include "sched/idle.h"
#include "sched/worker.h"

/* These are for the owner under the queue lock, or a remote holder. */
static inline void queue_push(struct executor *executor, co_task *task)
{
    task_list_push(&executor->queue, task);
    count_up(&executor->queued, 1);
}

static inline co_task *queue_pop(struct executor *executor)
{
    co_task *task = task_list_pop(&executor->queue);
    if (!task)
        return NULL;
    count_up(&executor->dequeued, 1);
    if (task->next) {
        task_prefetch(task->next);
        __builtin_prefetch(task->next->next);
    }
    return task;
}

static inline void run_next_demote(struct executor *executor)
{
    co_task *task = load_relaxed(&executor->run_next);
    if (task) {
        store_relaxed(&executor->run_next, NULL);
        queue_push(executor, task);
    }
}

void cogo_inbox_drain(struct executor *executor);

static inline void inbox_collect(struct executor *executor)
{
    if (load_relaxed(&executor->inbox))
        cogo_inbox_drain(executor);
}

/* A glance, for anyone. */
static inline int64_t queue_length(struct executor *executor)
{
    return (int64_t)(load_relaxed(&executor->queued) - load_relaxed(&executor->dequeued));
}

/* For the owner under the queue lock, who calls idle_notify afterwards if this returns true. */
static inline bool run_queue_offer(struct worker *worker, co_task *task)
{
    if (likely(!task->pins && deque_push(&worker->deque, task)))
        return true;
    queue_push(&worker->executor, task);
    return false;
}

/* For the owner under the queue lock. */
ALWAYS_INLINE co_task *run_queue_take(struct worker *worker)
{
    co_task *task = load_relaxed(&worker->executor.run_next);
    if (task) {
        store_relaxed(&worker->executor.run_next, NULL);
        return task;
    }
    task = deque_pop(&worker->deque);
    return task ? task : queue_pop(&worker->executor);
}

/* What an extraction has left in the queue, of the tasks that it looked at. */
struct left_behind {
    co_task *last; /* `after`, if there are none */
    uint64_t count;
};

/* Moves tasks within `reach` to `into`: every `step`th one among the `most` that follow `after` in
 * the queue (NULL: from its start). It stops after a few thousand, as whoever takes them may be
 * relieved of them in turn. For the owner under the queue lock, or a remote holder. */
struct left_behind cogo_queue_extract(struct worker *worker, co_task *after, int64_t most, int step,
                                      enum rescue_reach reach, struct task_list *into);

/* For anyone. Safe in a signal handler. */
void cogo_inbox_send(struct executor *executor, co_task *task);
void cogo_inbox_send_all(struct executor *executor, struct task_list tasks);

/* The ways out of a wake-up, for the kinds of executor. The first is for a thread that is no
 * worker. The second is for a worker under its queue lock, which it drops. */
void cogo_send_from_outside(co_task *task);
void cogo_push_and_unlock(struct executor *executor, co_task *task);

void cogo_global_push(co_task *task);
void cogo_global_push_all(struct task_list tasks);
/* Moves the worker's share to its queue. For the owner, without the queue lock. */
bool cogo_global_take(struct worker *worker);
int64_t cogo_global_length(void);
void cogo_global_forget(void);

/* Whether a worker without work could get some from a global queue or from a deque. */
bool cogo_work_is_on_offer(void);

/* Spreading the tasks that stealing cannot spread.
 *
 * A task that parks while pinned, in a hook or on a shared stack, tends to stay for good. It
 * counts as a resident of its worker until it ends or moves. A worker with clearly more residents
 * than another sends new tasks there, and residents that yield while unpinned. */

static inline bool worker_may_be_crowded(struct executor *executor)
{
    return load_relaxed(&executor->residents) > 1;
}

/* Sends an unpinned NEW or READY task to a less crowded worker, if it finds one. */
bool cogo_place_elsewhere(struct worker *worker, co_task *task);

/* Both concern the task's current worker. */
static inline void resident_add(co_task *task)
{
    task->resident = true;
    atomic_fetch_add_explicit(&load_relaxed(&task->executor)->residents, 1, memory_order_relaxed);
}

void cogo_resident_remove(co_task *task);
