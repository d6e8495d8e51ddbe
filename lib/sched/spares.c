#include "sched/spares.h"

#include "sched/run_queue.h"

#define GRACE (100 * MILLISECOND)

/* Seq_cst: pairs with the spare's load after it sets `sleeping`, and with its CAS to retire. */
static bool change_role(struct worker *spare, int from, int to)
{
    if (!atomic_compare_exchange_strong(&spare->role, &from, to))
        return false;
    cogo_idle_kick(spare);
    return true;
}

/* A failure is left for the next period to try again. */
static void hire_one(void)
{
    struct worker *absent = NULL;
    FOR_EACH_WORKER (worker) {
        if (!load_relaxed(&worker->stuck) && change_role(worker, ROLE_DISMISSED, ROLE_HIRED))
            return;
        if (!absent && load_relaxed(&worker->role) == ROLE_ABSENT)
            absent = worker;
    }
    int count = worker_count();
    if (!absent && count < cogo_scheduler.config.workers + cogo_scheduler.config.spares &&
        !cogo_worker_open(&cogo_scheduler.workers[count])) {
        absent = &cogo_scheduler.workers[count];
        /* Release: pairs with worker_count. */
        atomic_store_explicit(&cogo_scheduler.worker_count, count + 1, memory_order_release);
    }
    if (absent)
        cogo_worker_hire(absent);
}

int64_t cogo_spares_balance(struct spares *spares, int64_t now)
{
    int surplus = -cogo_scheduler.config.workers;
    FOR_EACH_WORKER (worker) {
        int role = load_relaxed(&worker->role);
        if (role == ROLE_RETIRED)
            cogo_worker_join(worker);
        surplus += role == ROLE_HIRED && !load_relaxed(&worker->stuck);
    }
    if (surplus < 0 && cogo_global_length() && !load_relaxed(&cogo_idle.count) &&
        !load_relaxed(&cogo_idle.searchers))
        hire_one();
    if (surplus <= 0) {
        spares->needed_at = now;
        return NEVER;
    }
    if (now < spares->needed_at + GRACE)
        return spares->needed_at + GRACE;
    FOR_EACH_WORKER (worker)
        if (surplus && worker->spare && !load_relaxed(&worker->stuck))
            surplus -= change_role(worker, ROLE_HIRED, ROLE_DISMISSED);
    return NEVER;
}
