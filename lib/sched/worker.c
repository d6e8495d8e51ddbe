/* A worker's resources and its thread. */
#include "sched/worker.h"

#include "base/fiber.h"
#include "base/memory.h"
#include "base/sys.h"
#include "base/thread.h"
#include "sched/external.h"
#include "sched/observer.h"
#include "sched/operations.h"
#include "sched/scheduler.h"
#include "sched/shared_stack.h"
#include "sched/task_identity.h"

#include <stdio.h>

enum { FIRST_DEQUE_CAPACITY = 256 };

struct scheduler cogo_scheduler;
struct external_threads cogo_external;
_Atomic(const struct observer *) cogo_observer;
const struct driver *cogo_driver;
/* Named in assembly, which link-time optimisation does not read. */
__attribute__((used)) THREAD_LOCAL struct worker *cogo_thread_worker;

/* Present when the program uses C++. */
extern struct exception_state *__cxa_get_globals(void) __attribute__((weak)); // NOLINT

int cogo_worker_open(struct worker *worker)
{
    worker->index = (int)(worker - cogo_scheduler.workers);
    worker->random = (uint32_t)worker->index * 2654435769U;
    store_relaxed(&worker->timers.earliest, NEVER);
    store_relaxed(&worker->resting, true);
    cogo_asymmetric_lock_init(&worker->queue_lock);
    worker->signal_stack = cogo_map_stacks(SIGNAL_STACK_SIZE);
    int error = worker->signal_stack && cogo_deque_init(&worker->deque, FIRST_DEQUE_CAPACITY)
                    ? cogo_poller_create(&worker->reactor, false)
                    : -ENOMEM;
    if (!error)
        error = cogo_shared_stack_assign(worker);
    if (error)
        cogo_worker_close(worker);
    return error;
}

void cogo_worker_close(struct worker *worker)
{
    if (worker->reactor)
        cogo_scheduler.events->close(worker->reactor);
    if (worker->signal_stack)
        cogo_unmap(worker->signal_stack, SIGNAL_STACK_SIZE);
    cogo_shared_stack_give_up(worker);
    cogo_deque_destroy(&worker->deque);
    cogo_timer_heap_destroy(&worker->timers);
    worker_release_vacated(worker);
    cogo_stack_cache_flush(&worker->caches.stacks);
    *worker = (struct worker){.index = 0};
}

struct reactor *cogo_worker_reactor_hold(void)
{
    return phase_has_workers(external_enter()) ? cogo_scheduler.workers->reactor : NULL;
}

void cogo_worker_reactor_release(void)
{
    external_leave();
}

static void bind_to_core(const struct worker *worker)
{
    const cpu_set_t *cores = &cogo_scheduler.cores;
    int skip = worker->index % CPU_COUNT(cores);
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, cores) && !skip--) {
            cpu_set_t one;
            CPU_ZERO(&one);
            CPU_SET(core, &one);
            sched_setaffinity(0, sizeof one, &one);
        }
    }
}

void cogo_worker_meet_thread(struct worker *worker, struct exception_state *without_cxx)
{
    worker->exceptions = __cxa_get_globals ? __cxa_get_globals() : without_cxx;
    worker->errno_location = &errno;
    cogo_worker_identities_open(worker);
}

/* The place is free from here on, whatever the program's code does as the thread ends. */
static void depart(struct worker *worker, const co_config *config)
{
    bool retires = load_relaxed(&worker->role) == ROLE_RETIRED;
    struct departure departure = cogo_departure_begin(&cogo_scheduler.departures, retires);
    store_relaxed(&worker->stuck, false);
    store_relaxed(&worker->resting, true);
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
    bool spare = worker_may_retire(worker);
    char name[32];
    (void)snprintf(name, sizeof name, "cogo-%s-%d", spare ? "spare" : "worker", worker->index);
    cogo_thread_name(name);
    if (config.bind_workers && !spare)
        bind_to_core(worker);

    /* An allocator sets its thread up at the first call, which must not count as a task's doing. */
    void *volatile first_block = cogo_alloc(1);
    cogo_free(first_block);
    pthread_sigmask(SIG_SETMASK, &cogo_scheduler.signal_mask, NULL);
    if (config.on_thread_start)
        config.on_thread_start(config.thread_context);

    struct exception_state no_exceptions = {0};
    cogo_worker_meet_thread(worker, &no_exceptions);
    if (sanitizer_active()) {
        worker->scheduler_fiber = cogo_fiber_current();
        cogo_fiber_host_begin(shared_stack_bottom(worker), shared_stack_top(worker),
                              worker->signal_stack, SIGNAL_STACK_SIZE);
    }
    stack_t previous;
    sigaltstack(&(stack_t){.ss_sp = worker->signal_stack, .ss_size = SIGNAL_STACK_SIZE}, &previous);

    cogo_thread_worker = worker;
    store_relaxed(&worker->thread_id, (int)sys(SYS_gettid));
    if (cogo_driver)
        cogo_driver->run(worker);
    cogo_scheduler_run(worker);
    cogo_worker_identities_close(worker);
    store_relaxed(&worker->thread_id, 0);
    cogo_thread_worker = NULL;
    if (sanitizer_active())
        cogo_fiber_host_end();
    worker->exceptions = NULL;
    sigaltstack(&previous, NULL);
    depart(worker, &config);
    return NULL;
}

int cogo_worker_hire(struct worker *worker)
{
    store_relaxed(&worker->role, ROLE_HIRED);
    int error = cogo_thread_start(&worker->thread, worker_main, worker);
    if (error)
        store_relaxed(&worker->role, ROLE_ABSENT);
    return error;
}
