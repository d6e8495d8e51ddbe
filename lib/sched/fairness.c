/* The usual order, newest first, keeps a fork-join tree down to a few warm stacks, but would starve
 * old work. So time is cut into rounds. A task that has waited through a whole round is overdue,
 * and each round has three parts:
 *
 *   1. For up to a millisecond the overdue tasks of the deque run, oldest first. What one of them
 *      spawns runs before the next is taken, or each would open another branch of the tree.
 *   2. Every overdue task of the queue has a turn.
 *   3. The usual order has a millisecond.
 *
 * So a task in the queue runs within three rounds, and so does the oldest task of the deque. */
#include "sched/fairness.h"

#include "sched/executor.h"
#include "sched/run_queue.h"

#define PART_OF_ROUND MILLISECOND
#define POLL_PERIOD (500 * MICROSECOND)
#define BACKLOGGED_POLL_PERIOD (4 * MILLISECOND)
/* How long work may wait here while another worker has none. Moving a task moves its cache lines
 * and its descriptors, so a shorter backlog is not shared. */
#define BACKLOG_TO_SHARE (100 * MICROSECOND)
/* Ten times the cost of reading a cold record. */
#define PAUSE_PER_PINNED (4 * MICROSECOND)

enum { SHARED_AT_ONCE = 1024 };

void cogo_dispatch_events(struct worker *worker, struct fairness *fairness,
                          const struct poll_batch *batch)
{
    cogo_scheduler.events->dispatch(batch);
    fairness->polled_at = worker->executor.now;
    fairness->polled_events = batch->count;
    fairness->polled_mark = load_relaxed(&worker->executor.queued);
}

void cogo_collect_events(struct worker *worker, struct fairness *fairness)
{
    if (!cogo_poller_is_used(worker->executor.reactor))
        return;
    struct poll_batch batch;
    cogo_poller_wait(worker->executor.reactor, 0, &batch);
    cogo_dispatch_events(worker, fairness, &batch);
}

/* While a large batch of events waits for its turn, more of them would only queue up behind it.
 * They keep their order in the kernel too, and what their tasks need is then fetched into the
 * cache only once. */
static int64_t poll_period(struct worker *worker, const struct fairness *fairness)
{
    if (somebody_is_idle())
        return BACKLOG_TO_SHARE;
    bool has_backlog = fairness->polled_events >= POLL_BATCH / 2 &&
                       load_relaxed(&worker->executor.dequeued) < fairness->polled_mark;
    return has_backlog && !load_relaxed(&cogo_priorities_in_use) ? BACKLOGGED_POLL_PERIOD
                                                                 : POLL_PERIOD;
}

/* After a search of the queue that passed mostly pinned tasks. Passing them again at every
 * maintenance would take longer than running them. */
static void pause_searches(struct worker *worker, struct fairness *fairness, int64_t least)
{
    int64_t pinned = earlier(queue_length(&worker->executor), SHARED_AT_ONCE);
    fairness->next_search = worker->executor.now + least + pinned * PAUSE_PER_PINNED;
}

/* Where background tasks wait, some worker is likely to be running one for want of a normal one. */
static bool somebody_wants_work(void)
{
    return somebody_is_idle() ||
           (load_relaxed(&cogo_ranked.levels) >> LEVEL_BACKGROUND_HOLDER && regular_workers() > 1);
}

/* The queue is private, so its owner hands half of it to a worker that has nothing. */
static void share_backlog(struct worker *worker, struct fairness *fairness)
{
    if (queue_length(&worker->executor) < 2 ||
        worker->executor.now - fairness->busy_since < BACKLOG_TO_SHARE ||
        worker->executor.now < fairness->next_search || !somebody_wants_work())
        return;
    struct task_list half = {0};
    owner_lock(&worker->executor.queue_lock);
    cogo_queue_extract(worker, NULL, SHARED_AT_ONCE, 2, RESCUE_UNPLACED, &half);
    owner_unlock(&worker->executor.queue_lock);
    if (!half.first) {
        pause_searches(worker, fairness, PART_OF_ROUND);
        return;
    }
    fairness->next_search = worker->executor.now + BACKLOG_TO_SHARE;
    struct worker *taker = cogo_idle_recruit();
    if (taker && !worker_may_retire(taker)) {
        cogo_inbox_send_all(&taker->executor, half);
        return;
    }
    cogo_global_push_all(half);
    if (taker)
        cogo_executor_kick(&taker->executor);
}

/* A dismissed worker keeps only what is pinned to it. */
static void shed_tasks(struct worker *worker, struct fairness *fairness)
{
    struct task_list tasks = {0};
    owner_lock(&worker->executor.queue_lock);
    run_next_demote(&worker->executor);
    for (co_task *task; (task = deque_pop(&worker->deque));)
        task_list_push(&tasks, task);
    if (worker->executor.now >= fairness->next_search) {
        int64_t before = queue_length(&worker->executor);
        cogo_queue_extract(worker, NULL, SHARED_AT_ONCE, 1, RESCUE_UNPINNED, &tasks);
        if (before - queue_length(&worker->executor) < SHARED_AT_ONCE / 2)
            pause_searches(worker, fairness, 0);
    }
    owner_unlock(&worker->executor.queue_lock);
    cogo_global_push_all(tasks);
}

static void begin_round(struct worker *worker, struct fairness *fairness)
{
    fairness->deque_overdue = fairness->deque_mark;
    fairness->deque_bottom = fairness->deque_mark = load_relaxed(&worker->deque.bottom);
    fairness->queue_overdue = fairness->queue_mark;
    fairness->queue_mark = load_relaxed(&worker->executor.queued);
    fairness->part = DEQUE_OVERDUE;
    fairness->part_ends = worker->executor.now + PART_OF_ROUND;
}

static bool deque_has_overdue(struct worker *worker, const struct fairness *fairness)
{
    return load_relaxed(&worker->deque.top) <
           earlier(fairness->deque_overdue, load_relaxed(&worker->deque.bottom));
}

static co_task *take_overdue(struct worker *worker, struct fairness *fairness)
{
    if (fairness->part == USUAL_ORDER) {
        begin_round(worker, fairness);
        /* Tasks that wake each other would keep the children of an overdue task from running. */
        if (deque_has_overdue(worker, fairness))
            run_next_demote(&worker->executor);
    }
    if (fairness->part == DEQUE_OVERDUE) {
        if (worker->executor.now < fairness->part_ends && deque_has_overdue(worker, fairness)) {
            int64_t bottom = load_relaxed(&worker->deque.bottom);
            if (bottom > fairness->deque_bottom)
                return NULL;
            fairness->deque_bottom = bottom;
            return cogo_deque_steal(&worker->deque);
        }
        fairness->part = QUEUE_OVERDUE;
    }
    if (load_relaxed(&worker->executor.dequeued) < fairness->queue_overdue)
        return queue_pop(&worker->executor);
    fairness->part = USUAL_ORDER;
    fairness->part_ends = worker->executor.now + PART_OF_ROUND;
    return NULL;
}

static co_task *choose(struct worker *worker, struct fairness *fairness)
{
    if (fairness->part != USUAL_ORDER || worker->executor.now >= fairness->part_ends) {
        co_task *task = take_overdue(worker, fairness);
        /* The worker comes back for the next one, unless the usual order would take that too. */
        if (task && (load_relaxed(&worker->executor.run_next) || deque_length(&worker->deque) ||
                     fairness->part == DEQUE_OVERDUE))
            store_relaxed(&worker->executor.switches.left, 0);
        if (task)
            return task;
    }
    /* Two tasks that wake each other would hold run_next for ever. */
    uint64_t progress =
        load_relaxed(&worker->executor.dequeued) + load_relaxed(&worker->executor.finishes);
    if (progress == fairness->progress_before &&
        (worker->executor.queue.first || deque_length(&worker->deque)))
        run_next_demote(&worker->executor);
    fairness->progress_before = progress;
    return NULL;
}

co_task *cogo_maintenance(struct worker *worker, struct fairness *fairness)
{
    int64_t now = worker->executor.now = clock_now();
    budget_refill(&worker->executor.switches, now);
    worker_clear_held(worker);
    cogo_timers_fire(&worker->executor, now);
    if (now - fairness->polled_at >= poll_period(worker, fairness))
        cogo_collect_events(worker, fairness);
    if (load_relaxed(&worker->executor.inbox)) {
        owner_lock(&worker->executor.queue_lock);
        cogo_inbox_drain(&worker->executor);
        owner_unlock(&worker->executor.queue_lock);
    }
    if (worker_is_dismissed(worker)) {
        shed_tasks(worker, fairness);
    } else {
        cogo_global_take(worker);
        share_backlog(worker, fairness);
    }
    co_task *task = NULL;
    if (unlikely(ranked_levels(worker)))
        task = cogo_priority_choose(worker, &fairness->ranking, false);
    else if (unlikely(fairness->ranking.choices))
        fairness->ranking = (struct ranking){0};
    if (task)
        return task;
    owner_lock(&worker->executor.queue_lock);
    task = choose(worker, fairness);
    owner_unlock(&worker->executor.queue_lock);
    return task;
}
