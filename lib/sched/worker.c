/* A worker as a kind of executor, its resources, and its thread. */
#include "sched/worker.h"

#include "base/fiber.h"
#include "base/memory.h"
#include "base/sys.h"
#include "base/thread.h"
#include "sched/executor.h"
#include "sched/observer.h"
#include "sched/operations.h"
#include "sched/priority.h"
#include "sched/run_queue.h"
#include "sched/shared_stack.h"
#include "sched/task_identity.h"

#include <stdio.h>

enum { FIRST_DEQUE_CAPACITY = 256 };

static void send_home(struct executor *executor, co_task *task)
{
    count_up(&executor->wakeups, 1);
    cogo_inbox_send(load_relaxed(&task->executor), task);
}

static void wake_eagerly(struct executor *executor, co_task *task)
{
    count_up(&executor->eager_wakes, -1);
    cogo_push_and_unlock(executor, task);
}

static bool takes_tasks(struct executor *executor)
{
    struct worker *worker = worker_of(executor);
    return !worker_may_retire(worker) && !worker_is_dismissed(worker) &&
           !load_relaxed(&worker->held) && !load_relaxed(&worker->stuck);
}

static bool sends_back(struct executor *executor, const co_task *task, bool keeps_one)
{
    struct executor *home = load_relaxed(&task->executor);
    return home->kind->takes_tasks(home) && !task_is_ranked(task) &&
           (!keeps_one || queue_length(executor) || !takes_tasks(executor));
}

static bool push_ranked(struct executor *executor, co_task *task)
{
    cogo_priority_push(worker_of(executor), task);
    return true;
}

static bool push_ranked_pinned(struct executor *executor, co_task *task)
{
    cogo_priority_push_pinned(worker_of(executor), task);
    return true;
}

static bool is_outranked(struct executor *executor)
{
    return cogo_priority_is_outranked(worker_of(executor), running_task(executor));
}

static bool preempts(struct executor *executor)
{
    if (cogo_driver) {
        store_relaxed(&executor->calls.left, 0);
        return !running_task(executor)->thread_locks && cogo_driver->preempts();
    }
    if (!cogo_slice_is_spent(executor))
        return false;
    store_relaxed(&executor->switches.left, 0);
    return true;
}

static bool may_retire(struct executor *executor)
{
    return worker_may_retire(worker_of(executor));
}

static bool is_lasting(struct executor *executor)
{
    return !may_retire(executor);
}

const struct executor_kind cogo_worker_kind = {
    .send = send_home,
    .wake_eagerly = wake_eagerly,
    .sends_back = sends_back,
    .push_ranked = push_ranked,
    .push_ranked_pinned = push_ranked_pinned,
    .is_outranked = is_outranked,
    .preempts = preempts,
    .takes_tasks = takes_tasks,
    .may_retire = may_retire,
    .is_lasting = is_lasting,
    .is_monitored = true,
    .runs_stackless = true,
    .keeps_signal_masks = true,
};

int cogo_worker_open(struct worker *worker)
{
    store_relaxed(&worker->parked, true);
    struct executor *executor = &worker->executor;
    executor->blocks.capacity = BLOCKS_CACHED;
    executor->most_packed_units = PACKED_MOST_UNITS;
    cogo_asymmetric_lock_init(&executor->queue_lock);
    int error =
        cogo_executor_init(executor, &cogo_worker_kind, (int)(worker - cogo_scheduler.workers));
    /* Grants go by the real clock and by earlier runs, on which a simulation must not depend. */
    if (!cogo_scheduler.is_simulated)
        executor->bias_holder = cogo_bias_holder_for(executor->index);
    if (!error)
        error = cogo_poller_create(&executor->reactor, false);
    if (!error)
        error = cogo_deque_init(&worker->deque, FIRST_DEQUE_CAPACITY)
                    ? cogo_shared_stack_assign(executor)
                    : -ENOMEM;
    if (error)
        cogo_worker_close(worker);
    return error;
}

void cogo_worker_close(struct worker *worker)
{
    cogo_internal_fd_close(&worker->state_file);
    cogo_shared_stack_give_up(&worker->executor);
    cogo_deque_destroy(&worker->deque);
    cogo_executor_free(&worker->executor);
    *worker = (struct worker){0};
}

struct reactor *cogo_home_reactor(int index)
{
    return cogo_scheduler.workers[index % regular_workers()].executor.reactor;
}

struct reactor *cogo_worker_reactor_hold(void)
{
    return phase_has_workers(external_enter()) ? cogo_scheduler.workers->executor.reactor : NULL;
}

void cogo_worker_reactor_release(void)
{
    external_leave();
}

static void bind_to_core(const struct worker *worker)
{
    const cpu_set_t *cores = &cogo_scheduler.cores;
    int skip = worker->executor.index % CPU_COUNT(cores);
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, cores) && !skip--) {
            cpu_set_t one;
            CPU_ZERO(&one);
            CPU_SET(core, &one);
            sched_setaffinity(0, sizeof one, &one);
        }
    }
}

void cogo_unbind_thread(void)
{
    if (cogo_scheduler.config.bind_workers)
        sys(SYS_sched_setaffinity, 0, sizeof cogo_scheduler.cores, &cogo_scheduler.cores);
}

/* The place is free from here on, whatever the program's code does as the thread ends. */
static void depart(struct worker *worker, const co_config *config)
{
    bool retires = load_relaxed(&worker->role) == ROLE_RETIRED;
    struct departure departure = cogo_departure_begin(&cogo_scheduler.departures, retires);
    store_relaxed(&worker->stuck, false);
    store_relaxed(&worker->parked, true);
    /* Release: pairs with is_absent. */
    atomic_store_explicit(&worker->role, ROLE_ABSENT, memory_order_release);
    futex_wake(&worker->role, 1);
    if (config->on_thread_end)
        config->on_thread_end(config->thread_context);
    cogo_departure_end(departure);
}

static void *worker_main(void *arg)
{
    struct worker *worker = arg;
    const co_config config = cogo_scheduler.config;
    bool spare = worker->starts_as_spare;
    char name[32];
    (void)snprintf(name, sizeof name, "cogo-%s-%d", spare ? "spare" : "worker",
                   worker->executor.index);
    cogo_thread_name(name);
    if (config.bind_workers && !spare)
        bind_to_core(worker);

    /* An allocator sets its thread up at the first call, which must not count as a task's doing. */
    void *volatile first_block = cogo_alloc(1);
    cogo_free(first_block);
    if (config.on_thread_start) {
        pthread_sigmask(SIG_SETMASK, &cogo_scheduler.signal_mask, NULL);
        config.on_thread_start(config.thread_context);
    }

    struct exception_state no_exceptions = {0};
    cogo_executor_meet_thread(&worker->executor, &no_exceptions);
    if (sanitizer_active()) {
        worker->executor.scheduler_fiber = cogo_fiber_current();
        cogo_fiber_host_begin(shared_stack_bottom(&worker->executor),
                              shared_stack_top(&worker->executor), worker->executor.signal_stack,
                              SIGNAL_STACK_SIZE);
    }
    stack_t previous;
    sigaltstack(&(stack_t){.ss_sp = worker->executor.signal_stack, .ss_size = SIGNAL_STACK_SIZE},
                &previous);

    cogo_thread_executor = &worker->executor;
    store_relaxed(&worker->executor.thread_id, (int)sys(SYS_gettid));
    /* Only now, and until the loop ends. A handler that found no executor on this thread would not
     * pass its signal on to the task that is to take it. */
    pthread_sigmask(SIG_SETMASK, &cogo_scheduler.signal_mask, NULL);
    if (cogo_driver)
        cogo_driver->run();
    cogo_scheduler_run(worker);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    cogo_executor_identities_close(&worker->executor);
    store_relaxed(&worker->executor.thread_id, 0);
    cogo_thread_executor = NULL;
    if (sanitizer_active())
        cogo_fiber_host_end();
    worker->executor.exceptions = NULL;
    sigaltstack(&previous, NULL);
    depart(worker, &config);
    return NULL;
}

int cogo_worker_hire(struct worker *worker)
{
    store_relaxed(&worker->role, ROLE_HIRED);
    int error = cogo_thread_start(&worker->executor.thread, worker_main, worker);
    if (error)
        store_relaxed(&worker->role, ROLE_ABSENT);
    return error;
}
