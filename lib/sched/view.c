#include "sched/view.h"

#include "sched/executor.h"
#include "sched/monitor.h"
#include "sched/priority.h"
#include "sched/run_queue.h"
#include "sched/switch.h"

int cogo_worker_places(void)
{
    return worker_count();
}

struct executor *cogo_worker_executor(int index)
{
    return &cogo_scheduler.workers[index].executor;
}

struct worker_view cogo_worker_view(int index)
{
    struct worker *worker = &cogo_scheduler.workers[index];
    struct executor *executor = &worker->executor;
    int64_t queued = queue_length(executor);
    return (struct worker_view){
        .thread_id = load_relaxed(&executor->thread_id),
        .spare = worker_may_retire(worker),
        .stuck = load_relaxed(&worker->stuck),
        .parked = load_relaxed(&worker->parked),
        .has_timer = load_relaxed(&executor->timers.earliest) != NEVER,
        .turn = load_relaxed(&executor->ticks),
        .spawns = load_relaxed(&executor->caches.spawns),
        .finishes = load_relaxed(&executor->finishes),
        .steals = load_relaxed(&worker->steals),
        .hogs = load_relaxed(&worker->hogs),
        .wakeups = load_relaxed(&executor->wakeups),
        .sleeps = load_relaxed(&worker->sleeps),
        .queued = (uint64_t)((queued > 0 ? queued : 0) + deque_length(&worker->deque) +
                             (load_relaxed(&executor->run_next) != NULL)),
        .saved_stack_bytes = load_relaxed(&executor->saved_bytes),
    };
}

uint64_t cogo_worker_timers(int index)
{
    struct timer_heap *timers = &cogo_worker_executor(index)->timers;
    spin_lock(&timers->lock);
    uint64_t count = timers->count;
    spin_unlock(&timers->lock);
    return count;
}

co_task *const *cogo_worker_shared_occupant(int index)
{
    return &cogo_worker_executor(index)->shared_occupant;
}

const int64_t *cogo_worker_recent_time(int index)
{
    return &cogo_worker_executor(index)->now;
}

int cogo_worker_index_of(const co_task *task)
{
    uintptr_t offset = (uintptr_t)load_relaxed(&task->executor) - (uintptr_t)cogo_scheduler.workers;
    size_t index = offset / sizeof(struct worker);
    return index < (size_t)worker_count() ? (int)index : -1;
}

bool cogo_is_workers_thread(int thread_id)
{
    FOR_EACH_STAFFED_WORKER (worker)
        if (load_relaxed(&worker->executor.thread_id) == thread_id)
            return true;
    return false;
}

uint64_t cogo_globally_queued(void)
{
    return (uint64_t)cogo_global_length() + load_relaxed(&cogo_ranked.length);
}

void cogo_workers_interrupt(void)
{
    FOR_EACH_STAFFED_WORKER (worker)
        store_relaxed(&worker->executor.switches.left, 0);
}

stack_id cogo_executor_next_stack(struct executor *executor, unsigned size_class)
{
    struct stack_cache *cache = &executor->caches.stacks;
    owner_lock(&executor->queue_lock);
    executor_release_vacated(executor);
    if (stack_reserve(cache, size_class))
        executor->vacated = stack_take(cache, size_class);
    owner_unlock(&executor->queue_lock);
    return executor->vacated;
}

static struct executor *driven(void)
{
    return cogo_worker_executor(0);
}

void cogo_driver_begin(uint32_t seed)
{
    driven()->random = seed;
    monitor_note_activity(cogo_scheduler.workers);
}

void cogo_driver_set_time(int64_t now)
{
    driven()->now = now;
    clock_refresh_stamp(now);
}

void cogo_driver_collect_sent(void)
{
    owner_lock(&driven()->queue_lock);
    inbox_collect(driven());
    owner_unlock(&driven()->queue_lock);
    while (cogo_global_take(cogo_scheduler.workers))
        continue;
}

static void poll_descriptors(int64_t deadline)
{
    struct poll_batch batch;
    cogo_poller_wait(driven()->reactor, deadline, &batch);
    cogo_scheduler.events->dispatch(&batch);
}

void cogo_driver_collect_due(void)
{
    if (cogo_poller_is_used(driven()->reactor))
        poll_descriptors(0);
    cogo_timers_fire(driven(), driven()->now);
}

/* Seq_cst, all: handshakes 1 and 2 in scheduler.c. */
void cogo_driver_sleep(int64_t deadline)
{
    struct worker *worker = cogo_scheduler.workers;
    atomic_store(&driven()->sleeping, true);
    cogo_idle_count_in();
    cogo_idle_join(worker, false);
    poll_descriptors(atomic_load(&driven()->inbox) || cogo_global_length() ? 0 : deadline);
    store_relaxed(&driven()->sleeping, false);
    if (cogo_idle_leave(worker))
        atomic_fetch_sub(&cogo_idle.searchers, 1);
    cogo_idle_count_out();
}

int64_t cogo_driver_next_timer(void)
{
    return load_relaxed(&driven()->timers.earliest);
}

co_task *cogo_driver_take(void)
{
    owner_lock(&driven()->queue_lock);
    co_task *task = run_queue_take(cogo_scheduler.workers);
    owner_unlock(&driven()->queue_lock);
    return task;
}

void cogo_driver_run(co_task *task)
{
    count_up(&driven()->ticks, 1);
    store_relaxed(&driven()->switches.left, 0);
    store_relaxed(&driven()->calls.left, 0);
    cogo_switch_from_scheduler(driven(), task);
}

bool cogo_driver_has_tasks(void)
{
    return load_relaxed(&cogo_external.caches.spawns) + load_relaxed(&driven()->caches.spawns) !=
           load_relaxed(&driven()->finishes);
}

void cogo_driver_abandon(co_task *task)
{
    store_relaxed(&task->state, TASK_DONE);
    count_up(&driven()->finishes, 1);
}
