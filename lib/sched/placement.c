#include "sched/placement.h"

#include "sched/run_queue.h"

void cogo_resident_remove(co_task *task)
{
    struct worker *worker = load_relaxed(&task->worker);
    task->resident = false;
    /* Seq_cst: pairs with the load that a spare makes after it sets `sleeping`. */
    if (atomic_fetch_sub(&worker->residents, 1) == 1 && worker_may_retire(worker))
        cogo_idle_kick(worker);
}

/* The emptier of two neighbours chosen at random: looking at all would not scale. */
static struct worker *find_less_crowded(struct worker *worker)
{
    int regular = regular_workers();
    uint32_t others = (uint32_t)regular - (worker->index < regular);
    if (!others)
        return NULL;
    int mine = load_relaxed(&worker->residents);
    int fewest = mine - 1 - mine / 8;
    struct worker *best = NULL;
    uint32_t first = worker_random(worker, others);
    for (uint32_t i = 0; i < 2; i++) {
        int index = (int)((first + i) % others);
        struct worker *other = &cogo_scheduler.workers[index + (index >= worker->index)];
        int theirs = load_relaxed(&other->residents);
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
    store_relaxed(&task->worker, target);
    resident_add(task);
    cogo_inbox_send(target, task);
    return true;
}
