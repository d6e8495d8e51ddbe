/* Starting and stopping, and the child's side of fork.
 *
 *   STOPPED -> RUNNING -> STOPPING (no spawns; tasks cancelled) -> EXITING (no tasks) -> STOPPED
 *
 * Every store to the phase is seq_cst, and pairs with external_enter. */
#include "base/bias.h"
#include "base/futex.h"
#include "base/internal_fd.h"
#include "base/memory.h"
#include "cores.h"
#include "inspect/inspect.h"
#include "inspect/overflow.h"
#include "io/interposition.h"
#include "io/poll_threads.h"
#include "io/reactor.h"
#include "io/retry.h"
#include "offload/inheritance.h"
#include "offload/pool.h"
#include "sched/executor.h"
#include "sched/lifecycle.h"
#include "sched/local_executor.h"
#include "sched/observer.h"
#include "sched/spawn.h"
#include "sched/task_identity.h"
#include "sched/thread_wait.h"
#include "settings.h"
#include "signals/own_signals.h"
#include "signals/pending_signals.h"
#include "signals/signal_router.h"

#include <limits.h>

/* Held to change the phase, but not while waiting for tasks to end. */
static struct thread_lock transitions;
static uint64_t completed_stops;

static enum runtime_phase phase(void)
{
    return (enum runtime_phase)atomic_load(&cogo_scheduler.phase);
}

/* Frees whatever has been set up. There are no tasks. */
static void tear_down(void)
{
    atomic_store(&cogo_scheduler.phase, PHASE_EXITING);
    external_wait_out();
    cogo_monitor_stop();
    cogo_workers_stop();
    cogo_router_stop();
    cogo_identities_drain();
    cogo_inspect_stop();
    cogo_pool_drain();
    cogo_poll_threads_stop();
    cogo_monitor_free();
    cogo_workers_free();
    cogo_cgroup_close();

    cogo_stack_cache_flush(&cogo_external.caches.stacks);
    cogo_external.caches = (struct caches){0};
    cogo_stacks_trim_all();
    cogo_executors_pause();
    cogo_records_trim();
    cogo_executors_go_on(true);
    cogo_overflow_uninstall();
    atomic_store(&cogo_scheduler.phase, PHASE_STOPPED);
}

static int set_up(void)
{
    const co_config *config = &cogo_scheduler.config;
    cogo_scheduler.stack_class = stack_class_for(config->stack_size);
    if (!cogo_scheduler.events) { /* local executors read these while the runtime is stopped */
        cogo_scheduler.events = &cogo_descriptor_events;
        cogo_scheduler.signals = &cogo_signal_keeper;
    }
    pthread_sigmask(SIG_SETMASK, NULL, &cogo_scheduler.signal_mask);
    cogo_overflow_install();
    bool hooked = cogo_hooks_start();
    cogo_make_room_for_descriptors();

    cogo_asymmetric_lock_setup();
    int error = cogo_inspect_start();
    if (error)
        return error;
    cogo_task_identities_start(config->thread_identity == CO_IDENTITY_TASK && hooked &&
                               !cogo_driver);
    cogo_scheduler.is_simulated = cogo_driver != NULL;
    error = cogo_workers_start();
    return error ? error : cogo_monitor_start();
}

static int start(const co_config *config)
{
    /* The call fails on a machine with more cores than the set holds; then none is bound. */
    cpu_set_t *cores = &cogo_scheduler.cores;
    bool known = !sched_getaffinity(0, sizeof *cores, cores);
    bool is_valid = cogo_settings_resolve(config, cogo_usable_cores(), &cogo_scheduler.config) &&
                    cogo_inspect_settings(&cogo_scheduler.config) && cogo_ring_settings();
    bool follows_quota =
        is_valid && !cogo_count_is_set(config ? config->workers : 0, "COGO_WORKERS");
    if (!follows_quota)
        cogo_cgroup_close();
    if (!is_valid)
        return -EINVAL;
    cogo_scheduler.config.bind_workers &= known;
    bool has_spares = cogo_count_is_set(config ? config->spares : 0, "COGO_SPARES");
    cogo_scheduler.usable_cores = follows_quota ? cogo_usable_cores : NULL;
    cogo_scheduler.most_spares = has_spares ? cogo_scheduler.config.spares : MOST_WORKERS;
    int error = set_up();
    if (error)
        tear_down();
    else
        atomic_store(&cogo_scheduler.phase, PHASE_RUNNING);
    return error;
}

int co_start(const co_config *config)
{
    int saved = errno;
    thread_lock(&transitions);
    int error = phase() == PHASE_RUNNING ? -EALREADY : -ESHUTDOWN;
    if (phase() == PHASE_STOPPED)
        error = start(config);
    thread_unlock(&transitions);
    errno = saved;
    return error;
}

static void cancel_record(co_task *task, void *forced)
{
    if (cogo_task_may_be_local(task))
        return;
    if (*(bool *)forced)
        cogo_wait_force_cancel(task);
    else
        cogo_wait_cancel(task);
}

static void cancel_all(bool forced)
{
    store_relaxed(&cogo_scheduler.stop_is_forced, forced);
    cogo_executors_pause();
    cogo_records_visit(cancel_record, &forced);
    cogo_executors_go_on(false);
}

static void begin_stopping(void)
{
    store_relaxed(&cogo_internal_tasks.runtime_was_stopped, true);
    store_relaxed(&cogo_scheduler.stop_is_forced, false);
    atomic_store(&cogo_scheduler.phase, PHASE_STOPPING);
    external_wait_out();
    cogo_wait_out_queue_locks();
}

/* Under the lock, which it drops to wait. Another caller may complete the stop meanwhile. */
static int finish_stopping(int64_t deadline)
{
    _Atomic uint32_t *progress = &cogo_scheduler.stop_progress;
    uint64_t stops = completed_stops;
    for (bool in_time = true; stops == completed_stops;) {
        /* Acquire: pairs with the increment of a worker that has run dry. */
        uint32_t seen = atomic_load_explicit(progress, memory_order_acquire);
        if (cogo_all_tasks_have_ended(false)) {
            tear_down();
            completed_stops++;
            count_up(progress, 1);
            futex_wake(progress, INT_MAX);
        } else if (!in_time) {
            return -ETIMEDOUT;
        } else {
            thread_unlock(&transitions);
            in_time = futex_wait_for_others(progress, seen, deadline);
            thread_lock(&transitions);
        }
    }
    return 0;
}

static int stop(co_deadline deadline, bool forced)
{
    if (current_executor())
        return -EDEADLK;
    int saved = errno;
    thread_lock(&transitions);
    bool first = phase() == PHASE_RUNNING;
    if (first)
        begin_stopping();
    if (first || (forced && phase() == PHASE_STOPPING))
        cancel_all(forced);
    int error =
        phase() == PHASE_STOPPING ? finish_stopping(wait_deadline(wait_self(), deadline)) : 0;
    if (!error)
        happens_after(&cogo_scheduler);
    struct descriptor_table *replaced =
        phase() == PHASE_STOPPED ? cogo_descriptor_tables_detach() : NULL;
    thread_unlock(&transitions);
    cogo_descriptor_tables_free(replaced);
    errno = saved;
    return error;
}

int co_stop(co_deadline deadline)
{
    return stop(deadline, false);
}

int co_force_stop(co_deadline deadline)
{
    return stop(deadline, true);
}

int co_drain(co_deadline deadline)
{
    if (current_executor())
        return -EDEADLK;
    int saved = errno;
    int64_t until = wait_deadline(wait_self(), deadline);
    _Atomic uint32_t *progress = &cogo_scheduler.stop_progress;
    atomic_fetch_add(&cogo_scheduler.drainers, 1);
    bool drained = false;
    for (bool fenced = false;; fenced = true) {
        thread_lock(&transitions);
        bool running = phase_has_workers(phase());
        /* A worker that runs dry now sees the count, or else we see what it has finished. */
        if (running && !fenced)
            cogo_wait_out_queue_locks();
        /* Acquire: pairs with the increment of a worker that has run dry. */
        uint32_t seen = atomic_load_explicit(progress, memory_order_acquire);
        drained = !running || cogo_all_tasks_have_ended(true);
        thread_unlock(&transitions);
        if (drained || deadline_has_passed(until))
            break;
        futex_wait(progress, seen, until);
    }
    atomic_fetch_sub(&cogo_scheduler.drainers, 1);
    if (drained)
        happens_after(&cogo_scheduler);
    errno = saved;
    return drained ? 0 : -ETIMEDOUT;
}

static void before_fork(void)
{
    thread_lock(&transitions);
}

static void after_fork_in_parent(void)
{
    cogo_descriptors_share();
    thread_unlock(&transitions);
}

/* The child's one thread is a plain thread, even if it is on a task's stack. The parent's tasks and
 * stacks are abandoned rather than freed: other threads were changing them at the fork. */
static void after_fork_in_child(void)
{
    struct executor *own = current_executor();
    cogo_inherit_in_child_of_fork();
    cogo_abandon_freed_memory(true);
    cogo_identities_forget(own ? executor_home_identity(own)->thread_pointer : NULL);
    cogo_internal_fd_forget();
    cogo_cgroup_close();
    cogo_bias_forget();
    cogo_own_signals_forget();
    cogo_pending_signals_forget();
    cogo_poll_threads_forget();
    cogo_io_pauses_forget();
    cogo_descriptors_forget();
    cogo_scheduler_forget(cogo_reactor_forget);
    cogo_stacks_forget();
    cogo_pool_forget();
    cogo_inspect_forget();
    cogo_abandon_freed_memory(false);
    thread_unlock(&transitions);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
