#include "sched/staffing.h"

#include "base/memory.h"
#include "base/sanitizer_api.h"
#include "base/thread.h"
#include "sched/executor.h"
#include "sched/lifecycle.h"
#include "sched/local_executor.h"
#include "sched/operations.h"
#include "sched/priority.h"
#include "sched/run_queue.h"
#include "sched/shared_stack.h"
#include "sched/spawn.h"

#define GRACE (100 * MILLISECOND)
/* About as long as a new thread takes to find a task and block in it. */
#define AFTER_HIRING (200 * MICROSECOND)
#define QUOTA_PERIOD SECOND

enum { LARGEST_BATCH = 32 };

/* Seq_cst: pairs with the worker's load after it sets `sleeping`, and with its CAS to retire. */
static bool change_role(struct worker *worker, uint32_t from, uint32_t to)
{
    if (!atomic_compare_exchange_strong(&worker->role, &from, to))
        return false;
    cogo_executor_kick(&worker->executor);
    return true;
}

static bool is_absent(struct worker *worker)
{
    /* Acquire: pairs with the store by which a thread gives up its place. */
    return atomic_load_explicit(&worker->role, memory_order_acquire) == ROLE_ABSENT;
}

/* Places are set up in order, and stay so until the runtime stops. */
static int open_place(struct worker *worker)
{
    int count = worker_count();
    if (worker - cogo_scheduler.workers < count)
        return 0;
    int error = cogo_worker_open(worker);
    /* Release: pairs with worker_count. */
    if (!error)
        atomic_store_explicit(&cogo_scheduler.worker_count, count + 1, memory_order_release);
    return error;
}

/* The place counts as a spare's until it is sure to keep its thread, so no task is sent there. */
static int start_thread(struct worker *worker, bool spare)
{
    worker->starts_as_spare = spare;
    store_relaxed(&worker->spare, true);
    /* Seq_cst: a worker that is about to sleep must find the new one's deque (handshake 1). */
    if (worker->executor.index >= staffed_workers())
        atomic_store(&cogo_scheduler.staffed, worker->executor.index + 1);
    return cogo_worker_hire(worker);
}

/* Returns 0, -EBUSY if the cap allows no more, or another negative errno value. */
static int hire_spare(void)
{
    int regular = regular_workers();
    int end = (int)earlier(regular + cogo_scheduler.most_spares, cogo_scheduler.places);
    struct worker *vacant = NULL;
    bool some_are_leaving = false;
    for (int i = regular; i < end && i < worker_count(); i++) {
        struct worker *worker = &cogo_scheduler.workers[i];
        uint32_t role = load_relaxed(&worker->role);
        if (role == ROLE_DISMISSED && !load_relaxed(&worker->stuck) &&
            change_role(worker, ROLE_DISMISSED, ROLE_HIRED))
            return 0;
        if (!vacant && is_absent(worker))
            vacant = worker;
        some_are_leaving |= role != ROLE_HIRED && !load_relaxed(&worker->stuck);
    }
    if (!vacant && worker_count() >= end)
        return some_are_leaving ? -EAGAIN : -EBUSY;
    if (!vacant)
        vacant = &cogo_scheduler.workers[worker_count()];
    int error = open_place(vacant);
    if (error)
        return error;
    /* Enough spares to replace every regular worker can be the standby. The rest, and any that
     * finds no descriptors free, do without. */
    if (vacant->executor.index < 2 * regular)
        cogo_poller_open_alarm(vacant->executor.reactor);
    return start_thread(vacant, true);
}

static void report_cap(struct staffing *staffing, int cap)
{
    if (!cap || staffing->reported_cap)
        return;
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line,
                 "tasks that block or compute hold up all workers and spares, so other tasks "
                 "wait; COGO_SPARES or co_config.spares can raise the cap, which is ");
    cogo_log_add_number(&line, (uint64_t)cap);
    staffing->reported_cap = cogo_log_try_print(&line);
}

/* Where each new spare blocks at once, more are hired at a time. Returns true if any was. A
 * failure is left for the next sample to try again. */
static bool hire_spares(struct staffing *staffing, const struct workforce *found, int missing)
{
    int wanted = missing;
    if (found->blocked >= found->hired && 2 * staffing->batch > missing)
        wanted = (int)earlier(2 * (int64_t)staffing->batch, LARGEST_BATCH);
    int error = 0;
    int hired = 0;
    /* Each takes a while to start, in which the last one may have taken what was left. */
    while (hired < wanted && (!hired || cogo_work_is_on_offer()) && !(error = hire_spare()))
        hired++;
    staffing->batch = hired;
    if (error == -EBUSY && !hired)
        report_cap(staffing, cogo_scheduler.most_spares);
    return hired > 0;
}

/* The last places go first, so that the searches of the array grow short again. */
static void dismiss_spares(int count)
{
    for (int i = staffed_workers() - 1; count && i >= regular_workers(); i--) {
        struct worker *worker = &cogo_scheduler.workers[i];
        if (!load_relaxed(&worker->stuck))
            count -= change_role(worker, ROLE_HIRED, ROLE_DISMISSED);
    }
}

static void forget_vacant_places(void)
{
    int staffed = staffed_workers();
    while (staffed > regular_workers() && is_absent(&cogo_scheduler.workers[staffed - 1]))
        staffed--;
    if (staffed < staffed_workers())
        atomic_store(&cogo_scheduler.staffed, staffed);
}

static int64_t balance(struct staffing *staffing, const struct workforce *found, int64_t now)
{
    forget_vacant_places();
    /* More threads than cores only share the cores out, so fewer stand in for those that compute.
     */
    int excused = (int)earlier(found->computing, cogo_scheduler.config.spares);
    int surplus = found->hired - found->blocked - excused - regular_workers();
    if (surplus <= 0)
        staffing->needed_at = now;
    if (found->work_waits && surplus < 0)
        return hire_spares(staffing, found, -surplus) ? clock_now() + AFTER_HIRING : NEVER;
    if (!found->work_waits)
        staffing->batch = 0;
    else if (found->blocked + found->computing == found->hired)
        report_cap(staffing, cogo_scheduler.config.spares);
    if (surplus <= 0)
        return NEVER;
    if (now < staffing->needed_at + GRACE)
        return staffing->needed_at + GRACE;
    dismiss_spares(surplus);
    return NEVER;
}

/* The holder of the lock may be inside the program's allocator, so the monitor does not wait. */
int64_t cogo_spares_balance(struct staffing *staffing, const struct workforce *found, int64_t now)
{
    if (!thread_trylock(&cogo_scheduler.staffing_lock))
        return now + MILLISECOND;
    int64_t next = balance(staffing, found, now);
    thread_unlock(&cogo_scheduler.staffing_lock);
    return next;
}

static int reserve_place(struct worker *worker)
{
    int error = open_place(worker);
    return error ? error : cogo_poller_reserve(worker->executor.reactor);
}

/* Gives the place a thread that stays until it is dismissed. */
static int staff_place(struct worker *worker)
{
    /* A spare that has just retired gives up its place before it runs any of the program's code. */
    for (unsigned attempts = 0; !is_absent(worker); cogo_backoff(&attempts))
        if (load_relaxed(&worker->role) == ROLE_HIRED ||
            change_role(worker, ROLE_DISMISSED, ROLE_HIRED))
            return 0;
    return start_thread(worker, false);
}

/* The place's thread will not retire from here on. */
static void keep_thread(struct worker *worker)
{
    store_relaxed(&worker->spare, false);
    cogo_thread_state_open(&worker->state_file, worker->executor.thread);
}

/* For a place that is reserved and staffed. */
static void make_regular(struct worker *worker)
{
    cogo_poller_open_alarm(worker->executor.reactor);
    keep_thread(worker);
    /* It may have parked as one that cannot be the standby. */
    cogo_executor_kick(&worker->executor);
}

/* Under the lock. All that can fail comes first, so an error leaves the number as it was, gives the
 * descriptors back, and lets the new threads retire. */
static int set_worker_count(int count)
{
    struct worker *workers = cogo_scheduler.workers;
    int before = regular_workers();
    int error = 0;
    int reserved = before;
    while (reserved < count && !(error = reserve_place(&workers[reserved])))
        reserved++;
    int staffed = before;
    while (!error && staffed < count && !(error = staff_place(&workers[staffed])))
        staffed++;
    for (int i = before; i < reserved; i++) {
        if (error)
            cogo_poller_unreserve(workers[i].executor.reactor);
        else
            make_regular(&workers[i]);
    }
    if (error)
        count = before;
    /* Release: pairs with regular_workers. */
    atomic_store_explicit(&cogo_scheduler.regular, count, memory_order_release);
    for (int i = count; i < staffed; i++)
        change_role(&workers[i], ROLE_HIRED, ROLE_DISMISSED);
    return error;
}

void cogo_follow_quota(struct staffing *staffing, int64_t now)
{
    if (!staffing->next_quota_check)
        staffing->next_quota_check = now + QUOTA_PERIOD;
    if (now < staffing->next_quota_check || !thread_trylock(&cogo_scheduler.staffing_lock))
        return;
    staffing->next_quota_check = now + QUOTA_PERIOD;
    int cores = cogo_scheduler.usable_cores ? cogo_scheduler.usable_cores() : 0;
    if (cores && cores != regular_workers())
        set_worker_count((int)earlier(cores, MOST_WORKERS));
    thread_unlock(&cogo_scheduler.staffing_lock);
}

int co_worker_count_set(int count)
{
    if (count < 1 || count > MOST_WORKERS)
        return -EINVAL;
    int saved = errno;
    switching_disable();
    int error = external_enter() != PHASE_RUNNING ? -ESHUTDOWN : 0;
    if (!error && cogo_scheduler.is_simulated)
        error = -ENOTSUP;
    if (!error) {
        thread_lock(&cogo_scheduler.staffing_lock);
        error = set_worker_count(count);
        if (!error)
            cogo_scheduler.usable_cores = NULL;
        thread_unlock(&cogo_scheduler.staffing_lock);
    }
    external_leave();
    switching_enable();
    errno = saved;
    return error;
}

int co_worker_count(void)
{
    int count = phase_has_workers(external_enter()) ? regular_workers() : 0;
    external_leave();
    return count;
}

static size_t array_size(void)
{
    return (size_t)cogo_scheduler.places * sizeof(struct worker);
}

/* The array is mapped, so that only the places in use take memory. */
int cogo_workers_start(void)
{
    const co_config *config = &cogo_scheduler.config;
    cogo_scheduler.places = MOST_WORKERS + cogo_scheduler.most_spares;
    cogo_scheduler.workers = cogo_map_stacks(array_size());
    if (!cogo_scheduler.workers)
        return -ENOMEM;
    if (__lsan_register_root_region)
        __lsan_register_root_region(cogo_scheduler.workers, array_size());
    int error = cogo_shared_stacks_map(config->workers + config->spares, config->shared_stack_size);
    for (int i = 0; !error && i < config->workers; i++) {
        error = open_place(&cogo_scheduler.workers[i]);
        if (!error)
            error = cogo_poller_open_alarm(cogo_scheduler.workers[i].executor.reactor);
    }
    if (error)
        return error;
    store_relaxed(&cogo_scheduler.regular, config->workers);
    store_relaxed(&cogo_scheduler.staffed, config->workers);
    for (int i = 0; !error && i < config->workers; i++) {
        error = start_thread(&cogo_scheduler.workers[i], false);
        if (!error)
            keep_thread(&cogo_scheduler.workers[i]);
    }
    return error;
}

void cogo_workers_stop(void)
{
    FOR_EACH_WORKER (worker)
        cogo_executor_kick(&worker->executor);
    /* Acquire: as in is_absent. */
    FOR_EACH_WORKER (worker)
        for (uint32_t role; (role = atomic_load_explicit(&worker->role, memory_order_acquire));)
            futex_wait(&worker->role, role, NEVER);
    cogo_departures_join(&cogo_scheduler.departures);
}

void cogo_workers_free(void)
{
    FOR_EACH_WORKER (worker)
        cogo_worker_close(worker);
    store_relaxed(&cogo_scheduler.worker_count, 0);
    store_relaxed(&cogo_scheduler.staffed, 0);
    store_relaxed(&cogo_scheduler.regular, 0);
    if (cogo_scheduler.workers && __lsan_unregister_root_region)
        __lsan_unregister_root_region(cogo_scheduler.workers, array_size());
    if (cogo_scheduler.workers)
        cogo_unmap(cogo_scheduler.workers, array_size());
    cogo_scheduler.workers = NULL;
    cogo_shared_stacks_unmap();
}

void cogo_wait_out_queue_locks(void)
{
    cogo_fence_all_threads();
    FOR_EACH_WORKER (worker)
        cogo_wait_for_owner(&worker->executor.queue_lock);
}

/* The ends are counted first. Tasks may still be spawning, and the counts then agree only if there
 * was a moment at which none was left. */
bool cogo_all_tasks_have_ended(bool or_doze)
{
    /* Acquire: pairs with internal_task_dozes. */
    uint64_t ended =
        or_doze ? atomic_load_explicit(&cogo_internal_tasks.dozes, memory_order_acquire) : 0;
    /* Acquire: pairs with the release that counts a task as finished. */
    FOR_EACH_WORKER (worker)
        ended += atomic_load_explicit(&worker->executor.finishes, memory_order_acquire);
    uint64_t spawned = load_relaxed(&cogo_external.caches.spawns);
    FOR_EACH_WORKER (worker)
        spawned += load_relaxed(&worker->executor.caches.spawns);
    if (or_doze)
        spawned += load_relaxed(&cogo_internal_tasks.rousings);
    return ended == spawned;
}

void cogo_scheduler_forget(void (*forget_reactor)(struct reactor *reactor))
{
    FOR_EACH_WORKER (worker) {
        forget_reactor(worker->executor.reactor);
        cogo_internal_fd_close(&worker->state_file);
    }
    cogo_executors_forget(forget_reactor);
    cogo_monitor_free();
    cogo_thread_executor = NULL;
    cogo_fork_epoch++;
    cogo_scheduler = (struct scheduler){0};
    cogo_external = (struct external_threads){0};
    cogo_internal_tasks = (struct internal_tasks){0};
    cogo_idle = (struct idle_workers){0};
    store_relaxed(&cogo_shared_region.size, 0);
    cogo_ranked = (struct ranked_tasks){0};
    cogo_global_forget();
    cogo_records_forget();
}
