#include "sched/run_queue.h"

#include "sched/priority.h"

enum { GLOBAL_BATCH = 256, EXTRACTED_AT_ONCE = 2048 };

static struct global_queue {
    CACHE_ALIGNED _Atomic int64_t length; /* seq_cst: handshake 1 in scheduler.c */
    struct spinlock lock;
    struct task_list tasks;
} global;

static void push_chain(struct executor *executor, co_task *newest, co_task *oldest)
{
    co_task *top = load_relaxed(&executor->inbox);
    /* Seq_cst: pairs with the exchange in cogo_inbox_drain, and with `sleeping` (handshake 2). */
    do
        oldest->next = top;
    while (!atomic_compare_exchange_weak(&executor->inbox, &top, newest));
    cogo_executor_kick(executor);
}

static co_task *reverse(co_task *task)
{
    co_task *reversed = NULL;
    for (co_task *next; task; task = next) {
        next = task->next;
        task->next = reversed;
        reversed = task;
    }
    return reversed;
}

void cogo_inbox_send(struct executor *executor, co_task *task)
{
    push_chain(executor, task, task);
}

void cogo_inbox_send_all(struct executor *executor, struct task_list tasks)
{
    push_chain(executor, reverse(tasks.first), tasks.first);
}

void cogo_inbox_drain(struct executor *executor)
{
    /* Acquire: pairs with the CAS in push_chain. */
    co_task *task = reverse(atomic_exchange_explicit(&executor->inbox, NULL, memory_order_acquire));
    for (co_task *next; task; task = next) {
        next = task->next;
        if (!task->pins || !task_is_ranked(task) ||
            !executor->kind->push_ranked_pinned(executor, task))
            queue_push(executor, task);
    }
}

static bool is_within(enum rescue_reach reach, const co_task *task)
{
    /* The state comes first: a task that was woken as it parked may still be writing the rest. */
    bool placed = load_relaxed(&task->state) == TASK_NEW && task->resident;
    return !task->pins && (!placed || reach == RESCUE_UNPINNED);
}

struct left_behind cogo_queue_extract(struct worker *worker, co_task *after, int64_t most, int step,
                                      enum rescue_reach reach, struct task_list *into)
{
    /* Only this mark can stand on a task that goes now. It then steps back to the one before. */
    struct rescue_mark *nearer = &worker->marks[RESCUE_UNPLACED];
    struct left_behind left = {.last = after};
    int movable = 0;
    for (co_task **link = after ? &after->next : &worker->executor.queue.first, *task;
         most-- && movable < EXTRACTED_AT_ONCE && (task = *link);) {
        if (!is_within(reach, task) || ++movable % step) {
            left.last = task;
            left.count++;
            link = &task->next;
            continue;
        }
        *link = task->next;
        if (!*link)
            worker->executor.queue.last = left.last;
        if (task == nearer->last)
            nearer->last = left.last;
        count_up(&worker->executor.dequeued, 1);
        task_list_push(into, task);
    }
    return left;
}

void cogo_global_push(co_task *task)
{
    if (task_is_ranked(task)) {
        cogo_priority_push(NULL, task);
        return;
    }
    task->next = NULL;
    cogo_global_push_all((struct task_list){task, task});
}

void cogo_global_push_all(struct task_list tasks)
{
    int64_t count = 0;
    for (co_task *task = tasks.first; task; task = task->next)
        count++;
    if (!count)
        return;
    spin_lock(&global.lock);
    *(global.tasks.first ? &global.tasks.last->next : &global.tasks.first) = tasks.first;
    global.tasks.last = tasks.last;
    atomic_fetch_add(&global.length, count);
    spin_unlock(&global.lock);
    idle_notify();
}

bool cogo_global_take(struct worker *worker)
{
    if (!load_relaxed(&global.length))
        return false;
    owner_lock(&worker->executor.queue_lock);
    spin_lock(&global.lock);
    int64_t workers = regular_workers();
    int64_t count = earlier((load_relaxed(&global.length) + workers - 1) / workers, GLOBAL_BATCH);
    for (int64_t i = 0; i < count; i++)
        queue_push(&worker->executor, task_list_pop(&global.tasks));
    atomic_fetch_sub(&global.length, count);
    spin_unlock(&global.lock);
    owner_unlock(&worker->executor.queue_lock);
    return count > 0;
}

int64_t cogo_global_length(void)
{
    return atomic_load(&global.length);
}

void cogo_global_forget(void)
{
    global = (struct global_queue){0};
}

bool cogo_work_is_on_offer(void)
{
    if (cogo_global_length() || ranked_tasks_are_on_offer())
        return true;
    FOR_EACH_STAFFED_WORKER (worker)
        if (deque_length(&worker->deque))
            return true;
    return false;
}

/* Placement. */

void cogo_resident_remove(co_task *task)
{
    struct executor *executor = load_relaxed(&task->executor);
    task->resident = false;
    /* Seq_cst: pairs with the load that a spare makes after it sets `sleeping`. */
    if (atomic_fetch_sub(&executor->residents, 1) == 1 && executor->kind->may_retire(executor))
        cogo_executor_kick(executor);
}

/* The emptier of two neighbours chosen at random: looking at all would not scale. */
static struct worker *find_less_crowded(struct worker *worker)
{
    int regular = regular_workers();
    uint32_t others = (uint32_t)regular - (worker->executor.index < regular);
    if (!others)
        return NULL;
    int mine = load_relaxed(&worker->executor.residents);
    int fewest = mine - 1 - mine / 8;
    struct worker *best = NULL;
    uint32_t first = executor_random(&worker->executor, others);
    for (uint32_t i = 0; i < 2; i++) {
        int index = (int)((first + i) % others);
        struct worker *other = &cogo_scheduler.workers[index + (index >= worker->executor.index)];
        int theirs = load_relaxed(&other->executor.residents);
        if (theirs < fewest && !load_relaxed(&other->hogged)) {
            fewest = theirs;
            best = other;
        }
    }
    return best;
}

bool cogo_place_elsewhere(struct worker *worker, co_task *task)
{
    struct worker *target = find_less_crowded(worker);
    if (!target)
        return false;
    if (task->resident)
        cogo_resident_remove(task);
    /* Counted at once, or a burst would all go there before the first of it had parked. */
    store_relaxed(&task->executor, &target->executor);
    resident_add(task);
    cogo_inbox_send(&target->executor, task);
    return true;
}
