#include "sched/outsiders.h"

#include <cogo/stats.h>

static void add_worker(co_stats *stats, struct worker *worker)
{
    stats->spawns += load_relaxed(&worker->supplies.spawns);
    stats->finishes += load_relaxed(&worker->finishes);
    stats->steals += load_relaxed(&worker->steals);
    stats->hogs += load_relaxed(&worker->hogs);
    spin_lock(&worker->timers.lock);
    stats->timers += worker->timers.count;
    spin_unlock(&worker->timers.lock);
}

int co_stats_read(int worker, co_stats *stats)
{
    if (!stats || worker < CO_ALL_WORKERS)
        return -EINVAL;
    *stats = (co_stats){0};
    bool exists = phase_has_workers(outsider_enter()) && worker < worker_count();
    if (exists && worker == CO_ALL_WORKERS) {
        stats->spawns = load_relaxed(&cogo_outsiders.supplies.spawns);
        FOR_EACH_WORKER (each)
            add_worker(stats, each);
    } else if (exists) {
        add_worker(stats, &cogo_scheduler.workers[worker]);
    }
    outsider_leave();
    return exists ? 0 : -ESRCH;
}
