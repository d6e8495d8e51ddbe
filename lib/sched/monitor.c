/* The monitor is for the times when no worker is idle, so that there is no standby. Every 2 ms it
 * samples the workers that are awake. It moves the work of one that is stuck to the global queue,
 * waits on that worker's reactor and timers in its stead, and hires spares.
 *
 * Everything else depends on it, so it runs none of the program's code and waits for none. It joins
 * no thread, waits for no lock that is held across a call of the program, and prints only what
 * standard error takes at once. */
#include "sched/monitor.h"

#include "base/thread.h"
#include "sched/executor.h"
#include "sched/idle.h"
#include "sched/lifecycle.h"
#include "sched/observer.h"
#include "sched/offer.h"
#include "sched/staffing.h"
#include "sched/steal.h"

#define PERIOD (2 * MILLISECOND)
/* Between the two looks that find a worker blocked. */
#define SECOND_LOOK (300 * MICROSECOND)

static struct monitor {
    pthread_t thread;
    bool running;
    struct reactor *reactor;
} monitor;

/* Lives on the monitor's stack. */
struct findings {
    struct workforce workforce;
    bool active; /* some worker has been awake since the sample before */
    bool needs_second_look;
    int64_t next_sample;
    struct poll_set watched;
};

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

/* What the monitor makes of a worker that does not get on.
 *
 * It may be blocked in the kernel, computing, or descheduled: ready to run, on a machine that has
 * no core for it. Its work is moved in all three cases, but a further thread helps only in the
 * first two. The thread's CPU time tells computing from the others. Its state in /proc tells those
 * apart, and is read only when something depends on it. */

/* A worker is stuck once it has been in one task for this long, whatever the reason. */
#define STUCK_AFTER (6 * MILLISECOND - 500 * MICROSECOND)
/* The CPU time in one turn that makes a hog. Behind one hog there may be a line of them, so a spare
 * gets less. */
#define HOGS_CPU (3 * MILLISECOND)
#define NEXT_HOGS_CPU MILLISECOND
/* By this time we want to know the reason for the statistics, even if no work waits. */
#define WORTH_KNOWING (20 * MILLISECOND)
/* There may be thousands that are blocked, and each look is a system call. */
#define LOOK_AT_BLOCKED (32 * MILLISECOND)

/* What the monitor knows of the other workers. */
struct circumstances {
    int64_t now;
    bool short_of_workers; /* work may be waiting, and a spare could be hired for it */
    bool others_block, others_compute;
};

static bool reason_matters(const struct worker_sample *sample, const struct circumstances *around)
{
    int64_t lasted = around->now - sample->turn_seen_at;
    return around->short_of_workers ||
           lasted >= (cogo_scheduler.config.report_hogs ? STUCK_AFTER : WORTH_KNOWING);
}

/* A thread also sleeps for a moment on the allocator's lock or in a page fault, so the first worker
 * to block has to be found asleep twice. It need not be in the same task, as a line of short
 * blocking calls wastes a core as well as a long one does. */
static void look_at_state(struct worker *worker, int thread, const struct circumstances *around)
{
    struct worker_sample *sample = &worker->sample;
    int64_t lasted = around->now - sample->turn_seen_at;
    enum thread_state state = cogo_thread_state(&worker->state_file, thread);
    bool asleep = state == THREAD_SLEEPS && running_task(&worker->executor);
    sample->times_asleep = asleep ? (int)earlier(sample->times_asleep + 1, 2) : 0;
    if (asleep && (sample->times_asleep == 2 || around->others_block))
        sample->hindrance = BLOCKED;
    else if (state == THREAD_STATE_UNKNOWN && lasted >= STUCK_AFTER)
        sample->hindrance = COMPUTING;
    else if (sample->hindrance == BLOCKED)
        sample->hindrance = UNHINDERED;
    if (!asleep && !around->short_of_workers)
        sample->next_look = around->now + earlier(lasted, LOOK_AT_BLOCKED);
}

static void look_closely(struct worker *worker, const struct circumstances *around)
{
    struct worker_sample *sample = &worker->sample;
    int thread = load_relaxed(&worker->executor.thread_id);
    int64_t cpu = thread ? cogo_thread_cpu_time(thread) : 0;
    bool had_little = sample->cpu_at && (cpu - sample->cpu) * 4 < around->now - sample->cpu_at;
    bool follows_others = around->others_block && worker->executor.index >= regular_workers();
    sample->cpu = cpu;
    sample->cpu_at = around->now;
    if (!sample->turn_cpu)
        sample->turn_cpu = cpu;

    if (sample->hindrance == BLOCKED && sample->in_same_turn && had_little) {
        sample->next_look = around->now + LOOK_AT_BLOCKED;
        return;
    }
    bool in_line = around->others_compute && worker->executor.index >= regular_workers();
    if (cpu - sample->turn_cpu >= (in_line ? NEXT_HOGS_CPU : HOGS_CPU) &&
        (in_line || around->now - sample->turn_seen_at >= STUCK_AFTER))
        sample->hindrance = COMPUTING;
    if ((had_little || follows_others) && reason_matters(sample, around)) {
        look_at_state(worker, thread, around);
        return;
    }
    sample->times_asleep = 0;
    if (sample->hindrance == BLOCKED)
        sample->hindrance = sample->in_same_turn ? COMPUTING : UNHINDERED;
}

static void publish(_Atomic bool *flag, bool value)
{
    if (load_relaxed(flag) != value)
        store_relaxed(flag, value);
}

/* Updates the worker's sample, and its `stuck` and `hogged` flags. Returns true if the worker has
 * been awake since the last sample. */
static bool take_sample(struct worker *worker, const struct circumstances *around)
{
    struct worker_sample *sample = &worker->sample;
    uint64_t ticks = load_relaxed(&worker->executor.ticks);
    bool moved = ticks != sample->ticks;
    bool parked = load_relaxed(&worker->parked);
    bool in_task = !parked && running_task(&worker->executor);
    sample->in_same_turn = in_task && !moved;
    if (!sample->in_same_turn) {
        *sample = (struct worker_sample){.ticks = ticks,
                                         .turn_seen_at = around->now,
                                         .cpu = sample->cpu,
                                         .cpu_at = parked ? 0 : sample->cpu_at,
                                         .times_asleep = in_task ? sample->times_asleep : 0};
    }
    if (!sample->in_same_turn && !around->short_of_workers)
        sample->cpu_at = sample->times_asleep = 0;
    else if (in_task && around->now >= sample->next_look)
        look_closely(worker, around);

    bool hogged = sample->in_same_turn && sample->hindrance != UNHINDERED;
    bool overlong = around->now - sample->turn_seen_at >= STUCK_AFTER;
    publish(&worker->hogged, hogged);
    publish(&worker->stuck, hogged || overlong);
    if (hogged && !sample->counted_as_hog) {
        sample->counted_as_hog = true;
        cogo_report_hog(worker);
    }
    return moved || !parked;
}

/* A glance. Events cannot be seen without taking them, so any descriptor counts. */
static bool work_may_wait(int64_t now)
{
    if (cogo_work_is_on_offer())
        return true;
    for (int i = 0; i < standby_range(); i++) {
        struct worker *worker = &cogo_scheduler.workers[i];
        if (rescue_may_find_tasks(worker, RESCUE_UNPINNED) ||
            timers_are_due(&worker->executor, now) || cogo_poller_is_used(worker->executor.reactor))
            return true;
    }
    return false;
}

static void count_worker(struct workforce *found, struct worker *worker)
{
    if (load_relaxed(&worker->role) != ROLE_HIRED)
        return;
    found->hired++;
    found->blocked += worker->sample.hindrance == BLOCKED;
    found->computing += worker->sample.hindrance == COMPUTING;
    /* A worker that blocks in one task after another shares its backlog only with an idle one. */
    found->work_waits |= worker->sample.hindrance == BLOCKED && !load_relaxed(&worker->stuck) &&
                         queue_length(&worker->executor) > 1;
}

static void sample_all(struct findings *findings, int64_t now)
{
    struct circumstances around = {.now = now,
                                   .short_of_workers = cogo_scheduler.most_spares &&
                                                       !somebody_is_idle() && work_may_wait(now)};
    struct workforce *found = &findings->workforce;
    *found = (struct workforce){0};
    findings->active = findings->needs_second_look = false;
    bool any_stuck = false;
    FOR_EACH_STAFFED_WORKER (worker) {
        findings->active |= take_sample(worker, &around);
        count_worker(found, worker);
        around.others_block = found->blocked;
        around.others_compute = found->computing;
        findings->needs_second_look |=
            worker->sample.times_asleep == 1 && worker->sample.hindrance != BLOCKED;
        any_stuck |= load_relaxed(&worker->stuck);
        if (load_relaxed(&worker->parked))
            continue;
        store_relaxed(&worker->executor.switches.left, 0);
        store_relaxed(&worker->executor.calls.left, 0);
        if (!worker->sample.in_same_turn && somebody_is_idle())
            cogo_rescue_lingering(worker);
    }
    if (any_stuck)
        cogo_offers_recall();
}

static bool standby_watches(const struct worker *worker)
{
    return load_relaxed(&cogo_idle.standby) && worker->executor.index < standby_range();
}

/* It helps to move the work of a descheduled worker only if there is another to take it. */
static bool needs_relief(struct worker *worker)
{
    const struct worker_sample *sample = &worker->sample;
    if (!sample->in_same_turn || load_relaxed(&worker->executor.ticks) != sample->ticks)
        return false;
    if (load_relaxed(&worker->hogged) && cogo_scheduler.most_spares)
        return true;
    return (load_relaxed(&worker->stuck) && staffed_workers() > 1) ||
           (somebody_is_idle() && !standby_watches(worker));
}

static void move_tasks(struct worker *worker)
{
    if (load_relaxed(&worker->stuck) && deque_length(&worker->deque))
        cogo_rescue_deque(worker);
    enum rescue_reach reach = load_relaxed(&worker->hogged) ? RESCUE_UNPINNED : RESCUE_UNPLACED;
    if (rescue_may_find_tasks(worker, reach))
        cogo_global_push_all(cogo_rescue_tasks(worker, reach));
}

/* Does the work of the workers that need it. Returns when their next timer is due. */
static int64_t relieve_all(struct poll_set *watched, int64_t now)
{
    int64_t next = NEVER;
    struct poll_set before = *watched;
    watched->count = 0;
    FOR_EACH_STAFFED_WORKER (worker) {
        if (!needs_relief(worker))
            continue;
        move_tasks(worker);
        if (standby_watches(worker))
            continue;
        cogo_timers_fire(&worker->executor, now);
        cogo_rescue_events(worker, &before);
        if (watched->count < POLL_SET && cogo_poller_is_used(worker->executor.reactor))
            watched->reactors[watched->count++] = worker->executor.reactor;
        next = earlier(next, load_relaxed(&worker->executor.timers.earliest));
    }
    return next;
}

static bool all_are_parked(void)
{
    FOR_EACH_STAFFED_WORKER (worker)
        if (!atomic_load(&worker->parked))
            return false;
    return true;
}

/* Sleeps until the next sample, or with all workers parked until the next chore. */
static void sleep_until(struct findings *findings, int64_t next_timer, int64_t next_chore)
{
    /* Seq_cst, as in all_are_parked: handshake 3 in scheduler.c. */
    if (!findings->active)
        atomic_store(&cogo_monitor_asleep, true);
    chaos_point();
    int64_t deadline = !findings->active && all_are_parked()
                           ? next_chore
                           : earlier(findings->next_sample, next_timer);
    struct poll_batch batch;
    if (findings->watched.count)
        cogo_poller_wait_any(monitor.reactor, &findings->watched, deadline, &batch);
    else
        cogo_poller_wait(monitor.reactor, deadline, &batch);
    store_relaxed(&cogo_monitor_asleep, false);
}

static void *monitor_main(void *unused)
{
    cogo_thread_name("cogo-monitor");
    struct trimmer trimmer = {0};
    struct staffing staffing = {0};
    struct findings findings = {0};
    /* Acquire: pairs with the stopper's store, which comes before its ring. */
    while (atomic_load_explicit(&cogo_scheduler.phase, memory_order_acquire) != PHASE_EXITING) {
        int64_t now = clock_now();
        if (!cogo_driver)
            clock_refresh_stamp(now);
        bool samples = now >= findings.next_sample;
        findings.active = true;
        if (samples) {
            cogo_follow_quota(&staffing, now);
            sample_all(&findings, now);
            findings.next_sample = now + (findings.needs_second_look ? SECOND_LOOK : PERIOD);
        }
        int64_t next_timer = relieve_all(&findings.watched, now);
        int64_t next_chore = NEVER;
        if (samples) {
            struct workforce *found = &findings.workforce;
            found->work_waits =
                !somebody_is_idle() && (found->work_waits || cogo_work_is_on_offer());
            next_chore = cogo_spares_balance(&staffing, found, now);
            findings.next_sample = earlier(findings.next_sample, next_chore);
        }
        next_chore = earlier(next_chore, cogo_trim(&trimmer, now, findings.active));
        sleep_until(&findings, next_timer, next_chore);
    }
    return unused;
}

int cogo_monitor_start(void)
{
    int error = cogo_poller_create(&monitor.reactor, false);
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
    monitor = (struct monitor){0};
    store_relaxed(&cogo_monitor_asleep, false);
}
