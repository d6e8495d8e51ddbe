#include "sched/steal.h"

#include "sched/observer.h"
#include "sched/run_queue.h"

#define OWNERS_CHANCE (3 * MICROSECOND)

enum { STOLEN_AT_ONCE = 32 };

/* An owner that is about to wait for its only task runs it sooner and warmer than we could. */
static bool owner_leaves_it(struct deque *deque)
{
    int64_t top = load_relaxed(&deque->top);
    for (int64_t until = clock_now() + OWNERS_CHANCE; clock_now() < until;)
        cpu_relax();
    return load_relaxed(&deque->top) == top;
}

static void steal_from(struct worker *thief, struct worker *victim, struct theft *theft)
{
    int64_t length = deque_length(&victim->deque);
    if (!length)
        return;
    theft->contested = true;
    if (length == 1 && !owner_leaves_it(&victim->deque))
        return;
    theft->task = cogo_deque_steal(&victim->deque);
    if (!theft->task)
        return;
    if (length == 1 && load_relaxed(&victim->executor.eager_wakes) > 0)
        store_relaxed(&victim->executor.eager_wakes, EAGER_WAKES);

    int wanted = (int)earlier(length / 2, STOLEN_AT_ONCE);
    owner_lock(&thief->executor.queue_lock);
    theft->count = 1;
    for (co_task *task; theft->count < wanted && (task = cogo_deque_steal(&victim->deque));) {
        run_queue_offer(thief, task);
        theft->count++;
    }
    owner_unlock(&thief->executor.queue_lock);
    count_up(&thief->steals, (uint64_t)theft->count);
    OBSERVE(stolen, victim->executor.index, theft->count);
}

struct theft cogo_steal(struct worker *thief)
{
    struct theft theft = {0};
    /* Others may have emptied the thief's own deque, in which case no pop has trimmed it. */
    owner_lock(&thief->executor.queue_lock);
    if (!deque_length(&thief->deque))
        deque_trim(&thief->deque);
    owner_unlock(&thief->executor.queue_lock);
    uint32_t count = (uint32_t)staffed_workers();
    uint32_t first = executor_random(&thief->executor, count);
    for (uint32_t i = 0; i < count && !theft.task; i++) {
        struct worker *victim = &cogo_scheduler.workers[(first + i) % count];
        if (victim != thief)
            steal_from(thief, victim, &theft);
    }
    return theft;
}

/* Rescues. A rescuer takes no other lock while it holds a queue lock, since the owner may hold one
 * while it waits. */

#define LINGERING (5 * MICROSECOND)

enum { STOLEN_PER_RESCUE = 1024 };

static bool lock_if_awake(struct worker *worker)
{
    if (!cogo_remote_trylock(&worker->executor.queue_lock))
        return false;
    if (!load_relaxed(&worker->parked))
        return true;
    remote_unlock(&worker->executor.queue_lock);
    return false;
}

void cogo_rescue_deque(struct worker *worker)
{
    if (cogo_global_length() >= STOLEN_PER_RESCUE)
        return;
    struct task_list tasks = {0};
    co_task *task;
    for (int i = 0; i < STOLEN_PER_RESCUE && (task = cogo_deque_steal(&worker->deque)); i++)
        task_list_push(&tasks, task);
    cogo_global_push_all(tasks);
}

void cogo_rescue_events(struct worker *worker, const struct poll_set *watched)
{
    if (!cogo_poller_is_used(worker->executor.reactor))
        return;
    for (int i = 0; i < watched->count; i++)
        if (watched->reactors[i] == worker->executor.reactor && !watched->ready[i])
            return;
    struct poll_batch batch;
    cogo_poller_steal(worker->executor.reactor, &batch);
    /* Seq_cst: handshake 5 in scheduler.c. */
    if (batch.interrupted && atomic_load(&worker->parked))
        cogo_poller_interrupt(worker->executor.reactor);
    cogo_scheduler.events->dispatch(&batch);
}

struct task_list cogo_rescue_tasks(struct worker *worker, enum rescue_reach reach)
{
    struct task_list tasks = {0};
    if (!lock_if_awake(worker))
        return tasks;
    run_next_demote(&worker->executor);
    inbox_collect(&worker->executor);
    struct rescue_mark *mark = &worker->marks[reach];
    /* Tasks taken from behind the mark count as dequeued too, so its place may be underestimated.
     */
    int64_t place =
        (int64_t)(load_relaxed(&mark->queued) - load_relaxed(&worker->executor.dequeued));
    bool mark_remains = place > 0;
    struct left_behind left = cogo_queue_extract(worker, mark_remains ? mark->last : NULL,
                                                 SEARCHED_PER_RESCUE, 1, reach, &tasks);
    uint64_t up_to_last = left.last == worker->executor.queue.last
                              ? (uint64_t)queue_length(&worker->executor)
                              : (mark_remains ? (uint64_t)place : 0) + left.count;
    mark->last = left.last;
    store_relaxed(&mark->queued, load_relaxed(&worker->executor.dequeued) + up_to_last);
    remote_unlock(&worker->executor.queue_lock);
    return tasks;
}

void cogo_rescue_lingering(struct worker *worker)
{
    uint64_t ticks = load_relaxed(&worker->executor.ticks);
    if (!load_relaxed(&worker->executor.run_next))
        return;
    for (int64_t until = clock_now() + LINGERING; clock_now() < until;)
        cpu_relax();
    if (load_relaxed(&worker->executor.ticks) != ticks || !lock_if_awake(worker))
        return;
    co_task *task = load_relaxed(&worker->executor.run_next);
    bool lingers = task && !task->pins && load_relaxed(&worker->executor.ticks) == ticks;
    if (lingers) {
        store_relaxed(&worker->executor.run_next, NULL);
        store_relaxed(&worker->executor.eager_wakes, EAGER_WAKES);
    }
    remote_unlock(&worker->executor.queue_lock);
    if (lingers)
        cogo_global_push(task);
}

void cogo_report_hog(struct worker *worker)
{
    count_up(&worker->hogs, 1);
    if (!cogo_scheduler.config.report_hogs || !cogo_remote_trylock(&worker->executor.queue_lock))
        return;
    /* While we hold the lock, the task cannot end far enough for its record to be used again. */
    struct log_buffer line;
    co_task *task = running_task(&worker->executor);
    bool named = task && spin_trylock(&task->lock);
    if (named) {
        cogo_log_begin(&line);
        cogo_log_add_task(&line, task);
        spin_unlock(&task->lock);
    }
    remote_unlock(&worker->executor.queue_lock);
    if (!named)
        return;
    cogo_log_add(&line, " hogs or blocks worker ");
    cogo_log_add_number(&line, (uint64_t)worker->executor.index);
    cogo_log_try_print(&line);
}
