#include "inspect/stats.h"

#include "inspect/peek.h"
#include "inspect/reasons.h"
#include "offload/pool.h"
#include "sched/external.h"
#include "sched/run_queue.h"
#include "sched/task_identity.h"

struct census {
    co_stats *total, *workers;
    int first, count;
};

static UNCHECKED size_t private_stack_size(const co_task *task)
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
    /* That of a task which ended before a restart may point anywhere. */
    size_t index = ((uintptr_t)load_relaxed(&task->worker) -
                    (uintptr_t)&cogo_scheduler.workers[census->first]) /
                   sizeof(struct worker);
    if (index < (size_t)census->count)
        add_task(&census->workers[index], task, state);
}

static void add_worker(co_stats *stats, struct worker *worker)
{
    stats->spawns += load_relaxed(&worker->caches.spawns);
    stats->finishes += load_relaxed(&worker->finishes);
    stats->steals += load_relaxed(&worker->steals);
    stats->hogs += load_relaxed(&worker->hogs);
    stats->wakeups += load_relaxed(&worker->wakeups);
    stats->sleeps += load_relaxed(&worker->sleeps);
    int64_t queued = queue_length(worker);
    stats->queued += (uint64_t)((queued > 0 ? queued : 0) + deque_length(&worker->deque) +
                                (load_relaxed(&worker->run_next) != NULL));
    stats->saved_stack_bytes += load_relaxed(&worker->saved_bytes);
    stats->spare_threads += worker->spare && load_relaxed(&worker->thread_id);
    stats->stuck_workers += load_relaxed(&worker->stuck);
    spin_lock(&worker->timers.lock);
    stats->timers += worker->timers.count;
    spin_unlock(&worker->timers.lock);
}

void cogo_stats_collect(co_stats *total, co_stats *workers, int first, int count)
{
    struct task_identity_counts identities = cogo_task_identity_counts();
    *total = (co_stats){
        .spawns = load_relaxed(&cogo_external.caches.spawns),
        .wakeups = load_relaxed(&cogo_external.wakeups),
        .queued = (uint64_t)cogo_global_length(),
        .mapped_stack_bytes =
            load_relaxed(&cogo_stack_bytes_mapped) + load_relaxed(&cogo_shared_region.size),
        .pool_threads = (uint64_t)cogo_pool_threads(),
        .identities = identities.live,
        .identities_made = identities.made,
        .identity_fallbacks = identities.fallbacks,
    };
    FOR_EACH_WORKER (worker)
        add_worker(total, worker);
    for (int i = 0; i < count; i++) {
        workers[i] = (co_stats){0};
        add_worker(&workers[i], &cogo_scheduler.workers[first + i]);
    }
    cogo_records_visit(count_task, &(struct census){total, workers, first, count});
}

int co_stats_read(int worker, co_stats *stats)
{
    if (!stats || worker < CO_ALL_WORKERS)
        return -EINVAL;
    *stats = (co_stats){0};
    co_stats total;
    bool exists = phase_has_workers(external_enter()) && worker < worker_count();
    if (exists && worker == CO_ALL_WORKERS)
        cogo_stats_collect(stats, NULL, 0, 0);
    else if (exists)
        cogo_stats_collect(&total, stats, worker, 1);
    external_leave();
    return exists ? 0 : -ESRCH;
}
