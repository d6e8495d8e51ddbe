#include "sched/placement.h"

#include "sched/run_queue.h"

void cogo_resident_remove(co_task *task)
{
    struct executor *executor = load_relaxed(&task->executor);
    task->resident = false;
    /* Seq_cst: pairs with the load that a spare makes after it sets `sleeping`. */
    if (atomic_fetch_sub(&executor->residents, 1) == 1 && !executor->local &&
        worker_may_retire(worker_of(executor)))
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
