#include "inspect/stats.h"

#include "inspect/peek.h"
#include "inspect/reasons.h"
#include "offload/pool.h"
#include "sched/executor.h"
#include "sched/task_identity.h"
#include "sched/view.h"

struct census {
    co_stats *total, *workers;
    int first, count;
};

/* Volatile, or gcc moves the loads into the caller, where they are checked and unconditional. */
static UNCHECKED size_t private_stack_size(const volatile co_task *task)
{
    return task->kind == TASK_PRIVATE ? stack_class_size(task->stack_class) : 0;
}

static void add_task(co_stats *stats, const co_task *task, enum task_state state)
{
    if (state == TASK_DONE) {
        stats->unjoined++;
        return;
    }
    stats->tasks++;
    stats->starting += state == TASK_NEW;
    stats->runnable += state == TASK_READY;
    stats->running += state == TASK_RUNNING;
    if (state != TASK_NEW)
        stats->stack_bytes += private_stack_size(task);
    if (state >= TASK_WAITING) {
        stats->waiting++;
        stats->waiting_for[cogo_reason(load_relaxed(&task->reason))->public]++;
    }
}

static void count_task(co_task *task, void *arg)
{
    struct census *census = arg;
    enum task_state state = (enum task_state)load_relaxed(&task->state);
    if (state == TASK_FREE)
        return;
    add_task(census->total, task, state);
    size_t index = (size_t)(cogo_worker_index_of(task) - census->first);
    if (index < (size_t)census->count)
        add_task(&census->workers[index], task, state);
}

static void add_worker(co_stats *stats, int index)
{
    struct worker_view view = cogo_worker_view(index);
    stats->spawns += view.spawns;
    stats->finishes += view.finishes;
    stats->steals += view.steals;
    stats->hogs += view.hogs;
    stats->wakeups += view.wakeups;
    stats->sleeps += view.sleeps;
    stats->queued += view.queued;
    stats->saved_stack_bytes += view.saved_stack_bytes;
    stats->spare_threads += view.spare && view.thread_id;
    stats->stuck_workers += view.stuck;
    stats->timers += cogo_worker_timers(index);
}

void cogo_stats_collect(co_stats *total, co_stats *workers, int first, int count)
{
    struct task_identity_counts identities = cogo_task_identity_counts();
    *total = (co_stats){
        .spawns = load_relaxed(&cogo_external.caches.spawns),
        .wakeups = load_relaxed(&cogo_external.wakeups),
        .queued = cogo_globally_queued(),
        .mapped_stack_bytes =
            load_relaxed(&cogo_stack_bytes_mapped) + load_relaxed(&cogo_shared_region.size),
        .pool_threads = (uint64_t)cogo_pool_threads(),
        .identities = identities.live,
        .identities_made = identities.made,
        .identity_fallbacks = identities.fallbacks,
    };
    for (int i = 0; i < cogo_worker_places(); i++)
        add_worker(total, i);
    for (int i = 0; i < count; i++) {
        workers[i] = (co_stats){0};
        add_worker(&workers[i], first + i);
    }
    cogo_records_visit(count_task, &(struct census){total, workers, first, count});
}

int co_stats_read(int worker, co_stats *stats)
{
    if (!stats || worker < CO_ALL_WORKERS)
        return -EINVAL;
    *stats = (co_stats){0};
    co_stats total;
    bool exists = phase_has_workers(external_enter()) && worker < cogo_worker_places();
    if (exists && worker == CO_ALL_WORKERS)
        cogo_stats_collect(stats, NULL, 0, 0);
    else if (exists)
        cogo_stats_collect(&total, stats, worker, 1);
    external_leave();
    return exists ? 0 : -ESRCH;
}
