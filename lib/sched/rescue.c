/* A visitor takes no other lock before it ends its visit: the owner may hold one while it waits. */
#include "sched/rescue.h"

#include "sched/run_queue.h"
#include "sched/steal.h"

#define LINGERING (5 * MICROSECOND)

enum { STOLEN_PER_VISIT = 1024 };

static bool begin_visit(struct worker *worker)
{
    if (!cogo_remote_trylock(&worker->queue_lock))
        return false;
    if (!load_relaxed(&worker->resting))
        return true;
    remote_unlock(&worker->queue_lock);
    return false;
}

/* Busy workers look at the global queue, but never at another's deque. */
static void empty_deque(struct worker *worker)
{
    struct task_list tasks = {0};
    co_task *task;
    for (int i = 0; i < STOLEN_PER_VISIT && (task = cogo_deque_steal(&worker->deque)); i++)
        task_list_push(&tasks, task);
    cogo_global_push_all(tasks);
}

/* The worker may have gone to sleep meanwhile, and an interrupt that we collect is then its due. */
static void steal_events(struct worker *worker)
{
    struct poll_batch batch;
    cogo_poller_steal(worker->reactor, &batch);
    if (batch.interrupted && atomic_load(&worker->resting))
        cogo_poller_interrupt(worker->reactor);
    cogo_scheduler.events->dispatch(&batch);
}

bool cogo_rescue(struct worker *worker, bool has_events, struct rescue_mark *mark)
{
    if (load_relaxed(&worker->stuck) && cogo_global_length() < STOLEN_PER_VISIT)
        empty_deque(worker);
    if (has_events)
        steal_events(worker);
    if (!load_relaxed(&worker->run_next) && !load_relaxed(&worker->inbox) &&
        (!queue_length(worker) || load_relaxed(&worker->queued) == mark->queued))
        return true;
    if (!begin_visit(worker))
        return false;
    struct task_list tasks = {0};

    run_next_demote(worker);
    inbox_collect(worker);
    uint64_t queued = load_relaxed(&worker->queued);
    bool mark_remains = (uint64_t)queue_length(worker) > queued - mark->queued;
    cogo_queue_extract(worker, mark_remains ? mark->last : NULL, INT64_MAX, 1, &tasks);
    *mark = (struct rescue_mark){queued, worker->queue.last};

    remote_unlock(&worker->queue_lock);
    cogo_global_push_all(tasks);

    return true;
}

void cogo_rescue_lingering(struct worker *worker)
{
    uint64_t ticks = load_relaxed(&worker->ticks);
    if (!load_relaxed(&worker->run_next))
        return;
    for (int64_t until = clock_now() + LINGERING; clock_now() < until;)
        cpu_relax();
    if (load_relaxed(&worker->ticks) != ticks || !begin_visit(worker))
        return;
    co_task *task = load_relaxed(&worker->run_next);
    bool lingers = task && !task->pins && load_relaxed(&worker->ticks) == ticks;
    if (lingers) {
        store_relaxed(&worker->run_next, NULL);
        store_relaxed(&worker->eager_wakes, EAGER_WAKES);
    }
    remote_unlock(&worker->queue_lock);
    if (lingers)
        cogo_global_push(task);
}

void cogo_report_hog(struct worker *worker)
{
    count_up(&worker->hogs, 1);
    if (!cogo_scheduler.config.report_hogs || !cogo_remote_trylock(&worker->queue_lock))
        return;
    /* While we visit, the task cannot end far enough for its record to be used again. */
    struct log_buffer line;
    co_task *task = running_task(worker);
    bool named = task && spin_trylock(&task->lock);
    if (named) {
        cogo_log_begin(&line);
        cogo_log_add_task(&line, task);
        spin_unlock(&task->lock);
    }
    remote_unlock(&worker->queue_lock);
    if (!named)
        return;
    cogo_log_add(&line, " hogs or blocks worker ");
    cogo_log_add_number(&line, (uint64_t)worker->index);
    cogo_log_print(&line);
}
