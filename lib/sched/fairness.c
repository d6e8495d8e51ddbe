/* Newest-first order keeps a fork-join tree down to a few warm stacks, but would starve old work.
 * So time is cut into rounds, and tasks that have waited through a whole round go first: the oldest
 * in the deque, and then all such in the queue. The deque's turns end when one of them spawns, as
 * each would otherwise open another branch of the tree. */
#include "sched/fairness.h"

#include "sched/run_queue.h"
#include "sched/timers.h"

#define ROUND MILLISECOND
#define POLL_PERIOD (500 * MICROSECOND)
/* Moving a task moves its cache lines and its descriptors, so a short backlog is not shared. */
#define BACKLOG_TO_SHARE (500 * MICROSECOND)
/* Ten times the cost of reading a cold record. */
#define PAUSE_PER_PINNED (4 * MICROSECOND)

enum { DEQUE_TURNS = 1024, SHARED_AT_ONCE = 1024 };

static void collect_events(struct worker *worker)
{
    if (!cogo_poller_is_used(worker->reactor))
        return;
    struct poll_batch batch;
    cogo_poller_wait(worker->reactor, 0, &batch);
    cogo_scheduler.events->dispatch(&batch);
}

/* After a search of the queue that passed mostly pinned tasks. Passing them again at every
 * maintenance would take longer than running them. */
static void pause_searches(struct worker *worker, struct fairness *fairness, int64_t least)
{
    int64_t pinned = earlier(queue_length(worker), SHARED_AT_ONCE);
    fairness->next_search = worker->now + least + pinned * PAUSE_PER_PINNED;
}

/* The queue is private, so its owner hands half of it to a worker that has nothing. */
static void share_backlog(struct worker *worker, struct fairness *fairness)
{
    if (queue_length(worker) < 2 || worker->now - fairness->busy_since < BACKLOG_TO_SHARE ||
        worker->now < fairness->next_search ||
        !(load_relaxed(&cogo_idle.count) + load_relaxed(&cogo_idle.searchers)))
        return;
    struct task_list half = {0};
    owner_lock(&worker->queue_lock);
    cogo_queue_extract(worker, NULL, SHARED_AT_ONCE, 2, &half);
    owner_unlock(&worker->queue_lock);
    if (!half.first) {
        pause_searches(worker, fairness, ROUND);
        return;
    }
    fairness->next_search = worker->now + BACKLOG_TO_SHARE / 2;
    struct worker *taker = cogo_idle_recruit();
    if (taker && !taker->spare) {
        cogo_inbox_send_all(taker, half);
        return;
    }
    cogo_global_push_all(half);
    if (taker)
        cogo_idle_kick(taker);
}

/* A dismissed spare keeps only what is pinned to it. */
static void shed_tasks(struct worker *worker, struct fairness *fairness)
{
    struct task_list tasks = {0};
    owner_lock(&worker->queue_lock);
    run_next_demote(worker);
    for (co_task *task; (task = deque_pop(&worker->deque));)
        task_list_push(&tasks, task);
    if (worker->now >= fairness->next_search) {
        int64_t before = queue_length(worker);
        cogo_queue_extract(worker, NULL, SHARED_AT_ONCE, 1, &tasks);
        if (before - queue_length(worker) < SHARED_AT_ONCE / 2)
            pause_searches(worker, fairness, 0);
    }
    owner_unlock(&worker->queue_lock);
    cogo_global_push_all(tasks);
}

static void begin_round(struct worker *worker, struct fairness *fairness)
{
    int64_t bottom = load_relaxed(&worker->deque.bottom);
    int64_t top = load_relaxed(&worker->deque.top);
    if (top < bottom && top < fairness->deque_mark)
        fairness->deque_turns = DEQUE_TURNS;
    fairness->deque_bottom = fairness->deque_mark = bottom;
    fairness->queue_turns = (int64_t)(fairness->queue_mark - load_relaxed(&worker->dequeued));
    fairness->queue_mark = load_relaxed(&worker->queued);
}

static co_task *take_overdue(struct worker *worker, struct fairness *fairness)
{
    co_task *task = NULL;
    if (fairness->deque_turns > 0 && load_relaxed(&worker->deque.bottom) <= fairness->deque_bottom)
        task = cogo_deque_steal(&worker->deque);
    fairness->deque_turns = task ? fairness->deque_turns - 1 : 0;
    if (!task && fairness->queue_turns > 0) {
        task = queue_pop(worker);
        fairness->queue_turns = task ? fairness->queue_turns - 1 : 0;
    }
    return task;
}

static co_task *choose(struct worker *worker, struct fairness *fairness)
{
    /* A round starts only after the last one's turns, so the usual order gets its share too. */
    bool owing = fairness->deque_turns > 0 || fairness->queue_turns > 0;
    if (owing || worker->now >= fairness->next_round) {
        if (!owing)
            begin_round(worker, fairness);
        fairness->next_round = worker->now + ROUND;
        co_task *task = take_overdue(worker, fairness);
        if (task) {
            store_relaxed(&worker->switches.left, 0);
            return task;
        }
    }
    /* Two tasks that wake each other would hold run_next for ever. */
    uint64_t dequeued = load_relaxed(&worker->dequeued);
    if (dequeued == fairness->dequeued_before && worker->queue.first &&
        !deque_length(&worker->deque))
        run_next_demote(worker);
    fairness->dequeued_before = dequeued;
    return NULL;
}

co_task *cogo_maintenance(struct worker *worker, struct fairness *fairness)
{
    int64_t now = worker->now = clock_now();
    budget_refill(&worker->switches, now);
    cogo_timers_fire(worker, now);
    if (now - fairness->polled_at >= POLL_PERIOD) {
        fairness->polled_at = now;
        collect_events(worker);
    }
    if (worker_is_dismissed(worker)) {
        shed_tasks(worker, fairness);
    } else {
        cogo_global_take(worker);
        share_backlog(worker, fairness);
    }
    owner_lock(&worker->queue_lock);
    inbox_collect(worker);
    co_task *task = choose(worker, fairness);
    owner_unlock(&worker->queue_lock);
    return task;
}
