#include "sched/priority.h"

#include "sched/executor.h"
#include "sched/run_queue.h"
#include "sched/spawn.h"
#include "sched/wait.h"

#define LONGEST_PASSED_OVER (8 * MILLISECOND)
#define OWED_TIME MILLISECOND

struct ranked_tasks cogo_ranked;
_Atomic unsigned cogo_priorities_in_use;

static unsigned bit(enum level level)
{
    return 1U << level;
}

static enum level level_of(const co_task *task)
{
    if (task->priority == CLASS_URGENT)
        return LEVEL_URGENT;
    if (task->priority == CLASS_NORMAL)
        return LEVEL_NORMAL_HOLDER;
    return task->locks_held ? LEVEL_BACKGROUND_HOLDER : LEVEL_BACKGROUND;
}

void cogo_priority_push_pinned(struct worker *worker, co_task *task)
{
    enum level level = level_of(task);
    task_list_push(&worker->pinned[level], task);
    store_relaxed(&worker->pinned_levels, load_relaxed(&worker->pinned_levels) | bit(level));
    store_relaxed(&worker->executor.switches.left, 0);
}

void cogo_priority_push(struct worker *worker, co_task *task)
{
    if (task->pins) {
        owner_lock(&worker->executor.queue_lock);
        cogo_priority_push_pinned(worker, task);
        owner_unlock(&worker->executor.queue_lock);
        return;
    }
    /* A worker that is on its way to its scheduler wakes another there, if it leaves any task. */
    bool will_choose =
        worker && (!running_task(&worker->executor) || running_task(&worker->executor) == task);
    enum level level = level_of(task);
    spin_lock(&cogo_ranked.lock);
    task_list_push(&cogo_ranked.queues[level], task);
    count_up(&cogo_ranked.length, 1);
    /* Seq_cst: handshake 1 in scheduler.c. */
    atomic_fetch_or(&cogo_ranked.levels, bit(level));
    spin_unlock(&cogo_ranked.lock);
    if (worker)
        store_relaxed(&worker->executor.switches.left, 0);
    if (!will_choose)
        idle_notify();
}

static co_task *take_pinned(struct worker *worker, enum level level)
{
    if (!(load_relaxed(&worker->pinned_levels) & bit(level)))
        return NULL;
    owner_lock(&worker->executor.queue_lock);
    co_task *task = task_list_pop(&worker->pinned[level]);
    if (!worker->pinned[level].first)
        store_relaxed(&worker->pinned_levels, load_relaxed(&worker->pinned_levels) & ~bit(level));
    owner_unlock(&worker->executor.queue_lock);
    return task;
}

static co_task *take_shared(struct worker *worker, enum level level)
{
    if (worker_is_dismissed(worker) || !(load_relaxed(&cogo_ranked.levels) & bit(level)))
        return NULL;
    spin_lock(&cogo_ranked.lock);
    co_task *task = task_list_pop(&cogo_ranked.queues[level]);
    count_up(&cogo_ranked.length, -(uint64_t)(task != NULL));
    if (!cogo_ranked.queues[level].first)
        store_relaxed(&cogo_ranked.levels, load_relaxed(&cogo_ranked.levels) & ~bit(level));
    spin_unlock(&cogo_ranked.lock);
    return task;
}

/* The worker's pinned tasks and the shared ones take turns. */
static co_task *take(struct worker *worker, enum level level)
{
    worker->pinned_go_first ^= bit(level);
    co_task *task = worker->pinned_go_first & bit(level) ? take_pinned(worker, level) : NULL;
    if (!task)
        task = take_shared(worker, level);
    return task ? task : take_pinned(worker, level);
}

/* The levels whose holders of locks may be in the way of a higher class. */
static unsigned promoted_levels(void)
{
    if (load_relaxed(&cogo_ranked.lock_waiters[CLASS_URGENT]))
        return bit(LEVEL_NORMAL_HOLDER) | bit(LEVEL_BACKGROUND_HOLDER);
    return load_relaxed(&cogo_ranked.lock_waiters[CLASS_NORMAL]) ? bit(LEVEL_BACKGROUND_HOLDER) : 0;
}

/* The levels of the highest class that waits take turns, and so do the holders in its way. */
static enum level highest(const struct ranking *ranking, unsigned waiting)
{
    unsigned normal = bit(LEVEL_NORMAL_HOLDER) | bit(LEVEL_NORMAL);
    unsigned candidates = waiting & normal ? normal | promoted_levels() : waiting;
    if (waiting & bit(LEVEL_URGENT))
        candidates =
            bit(LEVEL_URGENT) |
            (load_relaxed(&cogo_ranked.lock_waiters[CLASS_URGENT]) ? promoted_levels() : 0);
    enum level chosen = (enum level)__builtin_ctz(waiting);
    for (enum level level = chosen; level < LEVELS; level++)
        if (waiting & candidates & bit(level) &&
            ranking->served_in[level] < ranking->served_in[chosen])
            chosen = level;
    return chosen;
}

static enum level choose_level(struct ranking *ranking, unsigned waiting, int64_t now)
{
    if (now < ranking->owed_until && waiting & bit(ranking->owed))
        return ranking->owed;
    for (enum level level = LEVEL_URGENT; level < LEVELS; level++) {
        int64_t since = ranking->passed_over_since[level];
        if (waiting & bit(level) && since && now - since >= LONGEST_PASSED_OVER) {
            ranking->owed = level;
            ranking->owed_until = now + OWED_TIME;
            return level;
        }
    }
    return highest(ranking, waiting);
}

co_task *cogo_priority_choose(struct worker *worker, struct ranking *ranking, bool no_normal_task)
{
    unsigned waiting =
        worker_is_dismissed(worker) ? load_relaxed(&worker->pinned_levels) : ranked_levels(worker);
    /* Whether there are normal tasks takes a search to tell, so they count as waiting until then.
     */
    if (!no_normal_task)
        waiting |= bit(LEVEL_NORMAL);
    while (waiting) {
        enum level chosen = choose_level(ranking, waiting, worker->executor.now);
        for (enum level level = LEVEL_URGENT; level < LEVELS; level++) {
            if (level == chosen || !(waiting & bit(level)))
                ranking->passed_over_since[level] = 0;
            else if (!ranking->passed_over_since[level])
                ranking->passed_over_since[level] = worker->executor.now;
        }
        ranking->served_in[chosen] = ++ranking->choices;
        if (chosen == LEVEL_NORMAL)
            break;
        co_task *task = take(worker, chosen);
        if (task) {
            store_relaxed(&worker->executor.switches.left, 0);
            return task;
        }
        waiting &= ~bit(chosen);
    }
    return NULL;
}

bool cogo_priority_is_outranked(struct worker *worker, const co_task *running)
{
    if (running->priority == CLASS_URGENT)
        return false;
    /* The class of a timer's task, or of one in the inbox, is not known until it is queued. */
    if (ranked_levels(worker) & (bit(LEVEL_URGENT) | promoted_levels()) ||
        timers_are_due(&worker->executor, worker->executor.now) ||
        load_relaxed(&worker->executor.inbox))
        return true;
    return running->priority == CLASS_BACKGROUND &&
           (load_relaxed(&worker->executor.run_next) || queue_length(&worker->executor) ||
            deque_length(&worker->deque) || cogo_global_length());
}

void cogo_lock_waiter_count(co_task *self, int change)
{
    self->locks_held = (uint8_t)(self->locks_held + change);
    atomic_fetch_add_explicit(&cogo_ranked.lock_waiters[self->priority], change,
                              memory_order_relaxed);
}

static void set_class(co_task *task, co_priority priority)
{
    task->priority = priority == CO_PRIORITY_URGENT       ? CLASS_URGENT
                     : priority == CO_PRIORITY_BACKGROUND ? CLASS_BACKGROUND
                                                          : CLASS_NORMAL;
    if (task->priority == CLASS_NORMAL)
        return;
    if (!load_relaxed(&cogo_inheritance_in_use))
        store_relaxed(&cogo_inheritance_in_use, true);
    if (!(load_relaxed(&cogo_priorities_in_use) & 1U << task->priority))
        atomic_fetch_or_explicit(&cogo_priorities_in_use, 1U << task->priority,
                                 memory_order_relaxed);
}

void cogo_priority_assign(co_task *task, co_priority asked)
{
    if (asked == CO_PRIORITY_INHERIT)
        task->priority = wait_self()->priority;
    else
        set_class(task, asked);
}

int co_priority_set(co_priority priority)
{
    if (priority < CO_PRIORITY_BACKGROUND || priority > CO_PRIORITY_URGENT)
        return -EINVAL;
    if (in_libco_coroutine())
        return -ENOTSUP;
    set_class(wait_self(), priority);
    return 0;
}

co_priority co_priority_get(void)
{
    uint8_t class = wait_self()->priority;
    return class == CLASS_URGENT       ? CO_PRIORITY_URGENT
           : class == CLASS_BACKGROUND ? CO_PRIORITY_BACKGROUND
                                       : CO_PRIORITY_NORMAL;
}
