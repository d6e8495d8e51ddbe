/* A worker's loop, and why no worker sleeps while there is a task that it could run.
 *
 *                    +-------------------------------------------------------------+
 *                    v                                                             |
 *   start ----> RUNNING ---- own queues ----> SEARCHING ---- finds a task ---------+
 *               runs tasks, with   are empty  global queue, other deques,          |
 *               maintenance every             held workers, background tasks       |
 *               few tens of us                  |                 |                |
 *                    |               the owners are quicker    nothing             |
 *                    |                          v                 v                |
 *                    |                       NAPPING            IDLE ---- woken ---+
 *                    |                       150 us, still      on the idle list; one of
 *                    |                       a searcher         them is the STANDBY
 *                    v
 *               DISMISSED  A spare that is not needed, or a worker beyond a lowered count. It runs
 *                    |     only the tasks pinned to it, and sleeps off the idle list. If it is
 *                    |     hired again, it goes back to RUNNING.
 *                    v
 *               RETIRED    Only a spare, once no task is pinned to it. Its thread ends.
 *
 * A worker that sleeps, in any state, is said to be parked. It always sleeps in its own reactor,
 * until its next timer at the latest. Anybody ends that sleep with an interrupt, which also ends
 * the next sleep if it comes early.
 *
 * Handshakes
 *
 * In each of these, two threads both store and then load what the other stores. All four accesses
 * are seq_cst, so at least one of the two sees the other. models/ checks every one.
 *
 *   1. Work for anyone. The offerer stores a task in a deque or a global queue, and then loads the
 *      numbers of idle and of searching workers. A worker that gives up changes those numbers, and
 *      then looks at every deque and global queue once more. Waking costs microseconds, so nobody
 *      is woken while somebody searches. In return, the last searcher to find a task wakes another
 *      worker if more is on offer.
 *   2. News for one worker. The sender stores to its inbox, its timers, its role, its count of
 *      residents or the runtime's phase, and then loads its `sleeping` flag. The worker sets that
 *      flag and then loads all five. Whoever clears the flag interrupts the reactor.
 *   3. The monitor's sleep. The monitor sets cogo_monitor_asleep and then loads every `parked`
 *      flag. A worker that wakes clears its own flag, and then loads the monitor's.
 *   4. The standby's long sleep. The standby clears `covered` and then loads the `parked` flags. A
 *      worker clears its own flag and then, before it runs a task, loads `covered` and sets the
 *      alarm of an idle worker unless that is set. The idle lock orders all else about the standby:
 *      a worker that goes to sleep while another is awake becomes it, unless there is one.
 *   5. A stolen interrupt. Whoever collects another worker's events may take its interrupt along,
 *      and then loads its `parked` flag and interrupts it again. The worker sets that flag before
 *      `sleeping`, and so before anybody interrupts it.
 *
 * Tasks in a worker's private queues need no handshake. Only that worker puts them there, while it
 * is awake, or else a rescuer that holds its queue lock. A rescuer leaves a parked worker alone,
 * and `parked` is set under that lock.
 *
 * Four other kinds of thread sleep until the scheduler has news for them:
 *
 *   - A local executor uses handshake 2, for its inbox alone.
 *   - A plain thread that waits and its waker change one word, which is also the futex on which it
 *     sleeps (thread_wait.c).
 *   - A caller of co_stop or co_drain announces itself, fences all workers, reads `stop_progress`
 *     and counts the tasks. It sleeps only while that futex is unchanged, and from the fence on
 *     every worker that runs out of tasks changes it.
 *   - The signal router stores the signals that nobody wants, and then looks for parked tasks. A
 *     task that parks shows itself first, and then loads those signals (signals/signal_router.h).
 *
 * Locks
 *
 * A thread takes these in this order, and never two of one line:
 *
 *   1. `transitions` in runtime.c
 *   2. the staffing lock; the lock of the local executors, the blocking pool, the poll threads,
 *      the signal router or the descriptors for signals; a lock of lib/inspect
 *   3. a list of offers
 *   4. a task's own lock
 *   5. an object's own: a channel's, a mutex's word, a scope's, a descriptor's, a bucket of the lot
 *   6. a worker's queue lock, or the external threads' lock
 *   7. a timer heap; a global queue; the records' lock; the stack pool's
 *   8. the idle lock
 *   9. a reactor's lock for opening, and then the registry of internal descriptors
 *
 * A lock that is not listed guards one module's own data, and none of the first eight lines is
 * taken under it. There are these exceptions to the order:
 *
 *   - A select locks all of its objects, tasks among them, in the order of their addresses.
 *   - A retiring spare locks its own timer heap before its heir's.
 *   - The handlers that prepare for a fork take several modules' locks, some before `transitions`.
 *   - A thread that holds another's queue lock may try other locks but waits for none, because the
 *     owner may hold one while it waits for its own.
 */
#include "sched/worker.h"

#include "base/futex.h"
#include "sched/executor.h"
#include "sched/fairness.h"
#include "sched/idle.h"
#include "sched/monitor.h"
#include "sched/run_queue.h"
#include "sched/steal.h"
#include "sched/switch.h"

#include <limits.h>

/* About what it costs to be woken. */
#define SPIN_TIME (25 * MICROSECOND)
/* A searcher that would only get in the owners' way naps, and spares them from waking it. */
#define NAP_TIME (150 * MICROSECOND)
/* Tasks that are shorter than this cost more to steal than to leave. */
#define WORTH_STEALING 600
/* Sleeping costs as much as dozens of timers, so where they come thick they are fired in batches:
 * each one that fires puts the next wake-up for timers off by this, up to the limit. */
#define PAUSE_PER_TIMER (8 * MICROSECOND)
#define LONGEST_TIMER_PAUSE (200 * MICROSECOND)

struct search {
    bool counted;         /* in cogo_idle.searchers */
    bool had_remote_work; /* the last work came from another thread, so more may be on its way */
    int64_t worthwhile_until;
    int64_t timers_paused_until;
    struct fairness fairness;
    struct poll_set watched; /* by the last sleep, as the standby */
};

static void start_searching(struct search *search)
{
    if (!search->counted)
        atomic_fetch_add(&cogo_idle.searchers, 1);
    search->counted = true;
}

static void stop_searching(struct search *search)
{
    if (!search->counted)
        return;
    search->counted = false;
    if (atomic_fetch_sub(&cogo_idle.searchers, 1) == 1 && cogo_work_is_on_offer())
        idle_notify();
}

static co_task *take_own(struct worker *worker, struct search *search)
{
    owner_lock(&worker->executor.queue_lock);
    if (load_relaxed(&worker->executor.inbox)) {
        search->had_remote_work = true;
        cogo_inbox_drain(&worker->executor);
    }
    co_task *task = run_queue_take(worker);
    owner_unlock(&worker->executor.queue_lock);
    return task;
}

static bool may_sleep(struct worker *worker, bool listed, bool dismissed)
{
    if (atomic_load(&worker->executor.inbox) || atomic_load(&cogo_scheduler.phase) == PHASE_EXITING)
        return false;
    if ((atomic_load(&worker->role) == ROLE_DISMISSED) != dismissed)
        return false;
    if (dismissed)
        return !worker_may_retire(worker) || atomic_load(&worker->executor.residents) > 0;
    return !listed || atomic_load(&cogo_idle.searchers) || !cogo_work_is_on_offer();
}

static int64_t next_timer(struct worker *worker, const struct search *search)
{
    int64_t earliest = atomic_load(&worker->executor.timers.earliest);
    return earliest > search->timers_paused_until ? earliest : search->timers_paused_until;
}

/* Returns false if a remote holder has left tasks in the worker's queues. */
static bool begin_parking(struct worker *worker)
{
    owner_lock(&worker->executor.queue_lock);
    bool empty = !worker->executor.queue.first && !load_relaxed(&worker->pinned_levels);
    store_relaxed(&worker->parked, empty);
    executor_release_vacated(&worker->executor);
    owner_unlock(&worker->executor.queue_lock);
    worker_clear_held(worker);
    return empty;
}

/* Waits in the reactor: as a searcher if `until` is set, and else until somebody needs us. */
static void park_worker(struct worker *worker, struct search *search, int64_t until)
{
    if (!begin_parking(worker))
        return;
    bool dismissed = worker_is_dismissed(worker);
    bool listed = until == NEVER && !dismissed;
    if (dismissed) {
        stop_searching(search);
        cogo_idle_count_out();
    }
    atomic_store(&worker->executor.sleeping, true);
    bool stands_by = listed && cogo_idle_join(worker, search->counted);
    chaos_point();
    bool sleeps = may_sleep(worker, listed, dismissed);
    until = sleeps ? earlier(until, next_timer(worker, search)) : 0;
    search->watched.count = 0;
    if (sleeps && stands_by)
        until = earlier(until, cogo_standby_plan(worker, &search->watched));
    count_up(&worker->sleeps, 1);
    struct poll_batch batch;
    if (search->watched.count)
        cogo_poller_wait_any(worker->executor.reactor, &search->watched, until, &batch);
    else
        cogo_poller_wait(worker->executor.reactor, until, &batch);
    store_relaxed(&worker->executor.sleeping, false);
    if (listed)
        search->counted = cogo_idle_leave(worker);
    else if (dismissed)
        cogo_idle_count_in();
    /* Work may be on offer that nobody was woken for, because we were searching. We may yet find a
     * task of our own first, and only a searcher then passes the offer on. */
    if (listed && !sleeps)
        start_searching(search);
    monitor_note_activity(worker);

    int64_t now = worker->executor.now = clock_now();
    clock_refresh_stamp(now);
    search->fairness.busy_since = now;
    cogo_dispatch_events(worker, &search->fairness, &batch);
    int fired = cogo_timers_fire(&worker->executor, now);
    search->timers_paused_until = now + earlier(fired * PAUSE_PER_TIMER, LONGEST_TIMER_PAUSE);
}

static co_task *take_foreign(struct worker *worker, struct search *search, bool *contested)
{
    if (cogo_global_take(worker)) {
        search->had_remote_work = true;
        return take_own(worker, search);
    }
    if (worker->executor.now < search->worthwhile_until) {
        *contested = true;
        return NULL;
    }
    struct theft theft = cogo_steal(worker);
    *contested |= theft.contested;
    if (theft.task) {
        search->had_remote_work = true;
        search->worthwhile_until = clock_now() + (int64_t)theft.count * WORTH_STEALING;
        /* What we took along is on offer too, and the last searcher to stop sees to that. */
        if (theft.count > 1)
            start_searching(search);
    }
    return theft.task;
}

/* Going idle writes to lines that all workers share. A busy server would do so for each batch of
 * events, so one whose last poll found several asks its own reactor first. */
static co_task *take_polled(struct worker *worker, struct search *search)
{
    if (search->fairness.polled_events < 2 || regular_workers() == 1)
        return NULL;
    cogo_collect_events(worker, &search->fairness);
    co_task *ranked = unlikely(ranked_levels(worker))
                          ? cogo_priority_choose(worker, &search->fairness.ranking, false)
                          : NULL;
    return ranked ? ranked : take_own(worker, search);
}

/* Looks for work from other threads, and parks if there is none. */
static co_task *search_or_park(struct worker *worker, struct search *search)
{
    bool contested = false;
    int64_t began = worker->executor.now = search->fairness.busy_since = clock_now();
    co_task *task = take_polled(worker, search);
    if (!task)
        task = take_foreign(worker, search, &contested);
    if (!task && cogo_standby_take_over(worker, &search->watched))
        task = take_own(worker, search);
    if (!task && ranked_levels(worker))
        task = cogo_priority_choose(worker, &search->fairness.ranking, true);
    bool alone = load_relaxed(&cogo_idle.searchers) <= search->counted;
    while (!task && !contested && alone && search->had_remote_work &&
           !timers_are_due(&worker->executor, worker->executor.now) && !ranked_levels(worker)) {
        start_searching(search);
        for (int i = 0; i < 16 && !load_relaxed(&worker->executor.inbox); i++)
            cpu_relax();
        worker->executor.now = clock_now();
        search->had_remote_work = worker->executor.now - began < SPIN_TIME;
        task = load_relaxed(&worker->executor.inbox) ? take_own(worker, search)
                                                     : take_foreign(worker, search, &contested);
    }
    if (task || ranked_levels(worker))
        return task;
    bool nap = contested && alone;
    if (nap)
        start_searching(search);
    park_worker(worker, search, nap ? worker->executor.now + NAP_TIME : NEVER);
    return NULL;
}

static bool try_to_retire(struct worker *worker)
{
    /* Only a task that runs here can become a resident, and nothing is sent to a spare for any
     * other. A pinned task that has only yielded is none, and if it is ranked it may still be
     * waiting for its turn. Acquire: pairs with cogo_resident_remove. */
    uint32_t dismissed = ROLE_DISMISSED;
    if (!worker_may_retire(worker) || load_relaxed(&worker->pinned_levels) ||
        atomic_load_explicit(&worker->executor.residents, memory_order_acquire) ||
        !cogo_timers_hand_over(worker) ||
        !atomic_compare_exchange_strong(&worker->role, &dismissed, ROLE_RETIRED))
        return false;
    /* Meanwhile it may have been made a regular worker, and dismissed again. */
    if (worker_may_retire(worker))
        return true;
    atomic_store(&worker->role, ROLE_DISMISSED);
    return false;
}

/* Returns false if the thread is to end. The stopper's fence makes a glance at the phase enough. */
static bool run_dry(struct worker *worker)
{
    enum runtime_phase phase = (enum runtime_phase)load_relaxed(&cogo_scheduler.phase);
    if (phase == PHASE_STOPPING || load_relaxed(&cogo_scheduler.drainers)) {
        /* Release: pairs with the stopper's load, before it counts the finished tasks. */
        atomic_fetch_add_explicit(&cogo_scheduler.stop_progress, 1, memory_order_release);
        futex_wake(&cogo_scheduler.stop_progress, INT_MAX);
    }
    return phase != PHASE_EXITING && !(worker_is_dismissed(worker) && try_to_retire(worker));
}

/* A worker that queues a ranked task on its way here wakes nobody for it, as it may well run it. */
static void pass_ranked_tasks_on(void)
{
    if (unlikely(load_relaxed(&cogo_ranked.levels)))
        idle_notify();
}

static co_task *park_dismissed(struct worker *worker, struct search *search)
{
    co_task *task = cogo_priority_choose(worker, &search->fairness.ranking, true);
    if (task)
        return task;
    pass_ranked_tasks_on();
    park_worker(worker, search, NEVER);
    return NULL;
}

static bool needs_maintenance(struct worker *worker)
{
    return load_relaxed(&worker->executor.switches.left) < 0 ||
           unlikely(ranked_levels(worker) || worker_is_dismissed(worker));
}

/* Returns NULL if the thread is to end. */
static co_task *find_task(struct worker *worker, struct search *search)
{
    co_task *task = NULL;
    while (!task) {
        if (needs_maintenance(worker))
            task = cogo_maintenance(worker, &search->fairness);
        if (task || (task = take_own(worker, search)) || !run_dry(worker))
            break;
        task = worker_is_dismissed(worker) ? park_dismissed(worker, search)
                                           : search_or_park(worker, search);
    }
    stop_searching(search);
    pass_ranked_tasks_on();
    return task;
}

void cogo_scheduler_run(struct worker *worker)
{
    struct search search = {0};
    cogo_idle_count_in();
    monitor_note_activity(worker);
    for (co_task *task; (task = worker->executor.chosen) || (task = find_task(worker, &search));) {
        worker->executor.chosen = NULL;
        idle_cover(worker);
        count_up(&worker->executor.ticks, 1);
        cogo_switch_from_scheduler(&worker->executor, task);
    }
    cogo_idle_count_out();
}
