/* idle.h explains the seq_cst accesses here. */
#include "sched/idle.h"

struct idle_workers cogo_idle;

static void unlist(struct worker *worker)
{
    *worker->idle_link = worker->next_idle;
    if (worker->next_idle)
        worker->next_idle->idle_link = worker->idle_link;
    worker->idle_link = NULL;
    atomic_fetch_sub(&cogo_idle.count, 1);
}

struct worker *cogo_idle_recruit(void)
{
    spin_lock(&cogo_idle.lock);
    struct worker *worker = atomic_load(&cogo_idle.searchers) ? NULL : cogo_idle.first;
    if (worker) {
        atomic_fetch_add(&cogo_idle.searchers, 1);
        unlist(worker);
    }
    spin_unlock(&cogo_idle.lock);
    return worker;
}

void cogo_idle_wake_one(void)
{
    struct worker *worker = cogo_idle_recruit();
    if (worker)
        cogo_idle_kick(worker);
}

void cogo_idle_kick(struct worker *worker)
{
    chaos_point();
    if (atomic_load(&worker->sleeping) && atomic_exchange(&worker->sleeping, false))
        cogo_poller_interrupt(worker->reactor);
}

void cogo_idle_join(struct worker *worker, bool searching)
{
    spin_lock(&cogo_idle.lock);
    worker->next_idle = cogo_idle.first;
    if (cogo_idle.first)
        cogo_idle.first->idle_link = &worker->next_idle;
    worker->idle_link = &cogo_idle.first;
    cogo_idle.first = worker;
    atomic_fetch_add(&cogo_idle.count, 1);
    if (searching)
        atomic_fetch_sub(&cogo_idle.searchers, 1);
    spin_unlock(&cogo_idle.lock);
}

bool cogo_idle_leave(struct worker *worker)
{
    spin_lock(&cogo_idle.lock);
    bool recruited = !worker->idle_link;
    if (!recruited)
        unlist(worker);
    spin_unlock(&cogo_idle.lock);
    return recruited;
}
