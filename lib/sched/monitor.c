/* Every period the monitor compares each worker's ticks with those that it saw last. A worker that
 * is still in the same task is held; if others are idle they get its work. After a few periods it
 * is stuck: its work goes to the global queue in any case, and a spare may stand in for it.
 * Meanwhile the monitor waits on that worker's reactor and timers in its stead. */
#include "sched/monitor.h"

#include "base/memory.h"
#include "base/thread.h"
#include "sched/observer.h"
#include "sched/offer.h"
#include "sched/rescue.h"
#include "sched/run_queue.h"
#include "sched/spares.h"
#include "sched/timers.h"
#include "sched/trim.h"

#define PERIOD (2 * MILLISECOND)

enum { PERIODS_UNTIL_STUCK = 3 };

struct sample {
    uint64_t ticks;
    int periods; /* for which the worker has been in the same task */
    bool relieved;
    struct rescue_mark mark;
};

static struct monitor {
    pthread_t thread;
    bool running;
    struct reactor *reactor;
    struct sample *samples;
    struct poll_set watched;
} monitor;

_Atomic bool cogo_monitor_asleep;

static void ring(void)
{
    cogo_poller_interrupt(monitor.reactor);
}

void cogo_monitor_rouse(void)
{
    if (atomic_exchange(&cogo_monitor_asleep, false))
        ring();
}

static bool somebody_is_idle(void)
{
    return load_relaxed(&cogo_idle.count) || load_relaxed(&cogo_idle.searchers);
}

/* Returns true if the worker has done anything since the last sample. */
static bool take_sample(struct worker *worker, bool others_are_stuck)
{
    struct sample *sample = &monitor.samples[worker->index];
    uint64_t ticks = load_relaxed(&worker->ticks);
    bool moved = ticks != sample->ticks;
    sample->ticks = ticks;
    if (moved || !running_task(worker))
        sample->periods = 0;
    else if (sample->periods <= PERIODS_UNTIL_STUCK)
        sample->periods++;

    /* Behind one hog there may be a line of them, so a spare gets less time. */
    bool stuck = sample->periods >= (worker->spare && others_are_stuck ? 1 : PERIODS_UNTIL_STUCK);
    if (sample->periods == PERIODS_UNTIL_STUCK)
        cogo_report_hog(worker);
    if (stuck != load_relaxed(&worker->stuck))
        store_relaxed(&worker->stuck, stuck);
    bool alone = cogo_scheduler.config.workers + cogo_scheduler.config.spares == 1;
    sample->relieved = !alone && (stuck || (sample->periods && somebody_is_idle()));

    if (load_relaxed(&worker->resting))
        return moved;
    store_relaxed(&worker->switches.left, 0);
    store_relaxed(&worker->calls.left, 0);
    if (!sample->relieved && somebody_is_idle())
        cogo_rescue_lingering(worker);
    return true;
}

static bool sample_all(void)
{
    bool any_stuck = false;
    bool active = false;
    FOR_EACH_WORKER (worker) {
        active |= take_sample(worker, any_stuck);
        any_stuck |= load_relaxed(&worker->stuck);
    }
    if (any_stuck)
        cogo_offers_recall();
    return active;
}

static bool has_events(const struct poll_set *watched, struct reactor *reactor)
{
    for (int i = 0; i < watched->count; i++)
        if (watched->reactors[i] == reactor)
            return watched->ready[i];
    return watched->count == POLL_SET && cogo_poller_is_used(reactor);
}

/* Does the work of the workers that need it. Returns when their next timer is due. */
static int64_t relieve_all(int64_t now)
{
    int64_t next = NEVER;
    struct poll_set before = monitor.watched;
    struct poll_set *watched = &monitor.watched;
    watched->count = 0;
    FOR_EACH_WORKER (worker) {
        struct sample *sample = &monitor.samples[worker->index];
        if (!sample->relieved || load_relaxed(&worker->ticks) != sample->ticks)
            continue;
        cogo_timers_fire(worker, now);
        cogo_rescue(worker, has_events(&before, worker->reactor), &sample->mark);
        if (watched->count < POLL_SET && cogo_poller_is_used(worker->reactor))
            watched->reactors[watched->count++] = worker->reactor;
        next = earlier(next, load_relaxed(&worker->timers.earliest));
    }
    return next;
}

static bool all_are_resting(void)
{
    FOR_EACH_WORKER (worker)
        if (!atomic_load(&worker->resting))
            return false;
    return true;
}

static void wait_until(int64_t deadline)
{
    struct poll_batch batch;
    if (monitor.watched.count)
        cogo_poller_wait_any(monitor.reactor, &monitor.watched, deadline, &batch);
    else
        cogo_poller_wait(monitor.reactor, deadline, &batch);
}

static void *monitor_main(void *unused)
{
    cogo_thread_name("cogo-monitor");
    struct trimmer trimmer = {0};
    struct spares spares = {0};
    int64_t next_sample = 0;
    /* Acquire: pairs with the stopper's store, which comes before its ring. */
    while (atomic_load_explicit(&cogo_scheduler.phase, memory_order_acquire) != PHASE_EXITING) {
        int64_t now = clock_now();
        if (!cogo_driver)
            clock_refresh_stamp(now);
        bool active = true;
        if (now >= next_sample) {
            next_sample = now + PERIOD;
            active = sample_all();
        }
        int64_t next_timer = relieve_all(now);
        int64_t next_chore =
            earlier(cogo_spares_balance(&spares, now), cogo_trim(&trimmer, now, active));
        /* Seq_cst: see monitor_note_activity. */
        if (!active)
            atomic_store(&cogo_monitor_asleep, true);
        chaos_point();
        wait_until(!active && all_are_resting() ? next_chore : earlier(next_sample, next_timer));
        store_relaxed(&cogo_monitor_asleep, false);
    }
    return unused;
}

int cogo_monitor_start(void)
{
    size_t most = (size_t)cogo_scheduler.config.workers + (size_t)cogo_scheduler.config.spares;
    monitor.samples = cogo_alloc_aligned(most * sizeof *monitor.samples);
    int error = monitor.samples ? cogo_poller_create(&monitor.reactor, false) : -ENOMEM;
    if (!error)
        error = cogo_poller_open(monitor.reactor);
    if (!error)
        error = cogo_thread_start(&monitor.thread, monitor_main, NULL);
    monitor.running = !error;
    return error;
}

void cogo_monitor_stop(void)
{
    if (!monitor.running)
        return;
    ring();
    pthread_join(monitor.thread, NULL);
}

void cogo_monitor_free(void)
{
    if (monitor.reactor)
        cogo_poller_free(monitor.reactor);
    cogo_free(monitor.samples);
    monitor = (struct monitor){0};
    store_relaxed(&cogo_monitor_asleep, false);
}
