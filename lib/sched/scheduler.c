/* idle.h explains the seq_cst accesses here. */
#include "sched/scheduler.h"

#include "base/futex.h"
#include "sched/fairness.h"
#include "sched/monitor.h"
#include "sched/run_queue.h"
#include "sched/steal.h"
#include "sched/switch.h"
#include "sched/timers.h"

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
    owner_lock(&worker->queue_lock);
    if (load_relaxed(&worker->inbox)) {
        search->had_remote_work = true;
        cogo_inbox_drain(worker);
    }
    co_task *task = run_queue_take(worker);
    owner_unlock(&worker->queue_lock);
    return task;
}

static bool may_sleep(struct worker *worker, bool listed, bool dismissed)
{
    if (atomic_load(&worker->inbox) || atomic_load(&cogo_scheduler.phase) == PHASE_EXITING)
        return false;
    if (worker->spare && (atomic_load(&worker->role) == ROLE_DISMISSED) != dismissed)
        return false;
    if (dismissed)
        return atomic_load(&worker->residents) > 0;
    return !listed || atomic_load(&cogo_idle.searchers) || !cogo_work_is_on_offer();
}

static int64_t next_timer(struct worker *worker, const struct search *search)
{
    int64_t earliest = atomic_load(&worker->timers.earliest);
    return earliest > search->timers_paused_until ? earliest : search->timers_paused_until;
}

/* Waits in the reactor: as a searcher if `until` is set, and else until somebody needs us. */
static void rest(struct worker *worker, struct search *search, int64_t until)
{
    /* From here on the monitor leaves our reactor alone, and so cannot swallow an interrupt. */
    owner_lock(&worker->queue_lock);
    bool empty = !worker->queue.first;
    store_relaxed(&worker->resting, empty);
    worker_release_vacated(worker);
    owner_unlock(&worker->queue_lock);
    if (!empty)
        return;

    bool dismissed = worker_is_dismissed(worker);
    bool listed = until == NEVER && !dismissed;
    if (dismissed)
        stop_searching(search);
    atomic_store(&worker->sleeping, true);
    if (listed)
        cogo_idle_join(worker, search->counted);
    chaos_point();
    bool sleeps = may_sleep(worker, listed, dismissed);
    until = sleeps ? earlier(until, next_timer(worker, search)) : 0;
    count_up(&worker->sleeps, 1);
    struct poll_batch batch;
    cogo_poller_wait(worker->reactor, until, &batch);
    store_relaxed(&worker->sleeping, false);
    if (listed)
        search->counted = cogo_idle_leave(worker);
    /* Work may be on offer that nobody was woken for, because we were searching. We may yet find a
     * task of our own first, and only a searcher then passes the offer on. */
    if (listed && !sleeps)
        start_searching(search);
    monitor_note_activity(worker);

    int64_t now = worker->now = clock_now();
    clock_refresh_stamp(now);
    search->fairness.polled_at = search->fairness.busy_since = now;
    cogo_scheduler.events->dispatch(&batch);
    int fired = cogo_timers_fire(worker, now);
    search->timers_paused_until = now + earlier(fired * PAUSE_PER_TIMER, LONGEST_TIMER_PAUSE);
}

static co_task *take_foreign(struct worker *worker, struct search *search, bool *contested)
{
    if (cogo_global_take(worker)) {
        search->had_remote_work = true;
        return take_own(worker, search);
    }
    if (worker->now < search->worthwhile_until) {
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

/* Looks for work from other threads, and rests if there is none. */
static co_task *search_or_rest(struct worker *worker, struct search *search)
{
    bool contested = false;
    int64_t began = worker->now = search->fairness.busy_since = clock_now();
    co_task *task = take_foreign(worker, search, &contested);
    bool alone = load_relaxed(&cogo_idle.searchers) <= search->counted;
    while (!task && !contested && alone && search->had_remote_work &&
           !timers_are_due(worker, worker->now)) {
        start_searching(search);
        for (int i = 0; i < 16 && !load_relaxed(&worker->inbox); i++)
            cpu_relax();
        worker->now = clock_now();
        search->had_remote_work = worker->now - began < SPIN_TIME;
        task = load_relaxed(&worker->inbox) ? take_own(worker, search)
                                            : take_foreign(worker, search, &contested);
    }
    if (task)
        return task;
    bool nap = contested && alone;
    if (nap)
        start_searching(search);
    rest(worker, search, nap ? worker->now + NAP_TIME : NEVER);
    return NULL;
}

static bool try_to_retire(struct worker *worker)
{
    /* Only a task that runs here can become a resident, and nothing is sent to a spare for any
     * other. Acquire: pairs with cogo_resident_remove. */
    int dismissed = ROLE_DISMISSED;
    return !atomic_load_explicit(&worker->residents, memory_order_acquire) &&
           cogo_timers_hand_over(worker) &&
           atomic_compare_exchange_strong(&worker->role, &dismissed, ROLE_RETIRED);
}

/* Returns false if the thread is to end. The stopper's fence makes a glance at the phase enough. */
static bool run_dry(struct worker *worker, struct search *search)
{
    enum runtime_phase phase = (enum runtime_phase)load_relaxed(&cogo_scheduler.phase);
    if (phase == PHASE_STOPPING || load_relaxed(&cogo_scheduler.drainers)) {
        /* Release: pairs with the stopper's load, before it counts the finished tasks. */
        atomic_fetch_add_explicit(&cogo_scheduler.stop_progress, 1, memory_order_release);
        futex_wake(&cogo_scheduler.stop_progress, INT_MAX);
    }
    if (phase == PHASE_EXITING || (worker_is_dismissed(worker) && try_to_retire(worker))) {
        stop_searching(search);
        monitor_note_activity(worker);
        return false;
    }
    return true;
}

static co_task *find_task(struct worker *worker, struct search *search)
{
    co_task *task = NULL;
    if (load_relaxed(&worker->switches.left) < 0)
        task = cogo_maintenance(worker, &search->fairness);
    while (!task && !(task = take_own(worker, search))) {
        if (!run_dry(worker, search))
            return NULL;
        if (worker_is_dismissed(worker))
            rest(worker, search, NEVER);
        else
            task = search_or_rest(worker, search);
    }
    stop_searching(search);
    return task;
}

void cogo_scheduler_run(struct worker *worker)
{
    struct search search = {0};
    monitor_note_activity(worker);
    for (;;) {
        co_task *task = worker->chosen ? worker->chosen : find_task(worker, &search);
        if (!task)
            return;
        worker->chosen = NULL;
        count_up(&worker->ticks, 1);
        cogo_switch_from_scheduler(worker, task);
    }
}
