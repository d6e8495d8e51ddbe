/* Every period the monitor compares each worker's ticks with those that it saw last. A worker that
 * is still in the same task is held; if others are idle they get its work. After a few periods it
 * is stuck: its work goes to the global queue in any case, and a spare may stand in for it.
 * Meanwhile the monitor waits on that worker's reactor and timers in its stead. */
#include "sched/monitor.h"

#include "base/internal_fd.h"
#include "base/memory.h"
#include "base/sys.h"
#include "base/thread.h"
#include "sched/observer.h"
#include "sched/rescue.h"
#include "sched/run_queue.h"
#include "sched/spares.h"
#include "sched/timers.h"
#include "sched/trim.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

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
    struct internal_fd doorbell;
    struct sample *samples;
    struct pollfd *watched; /* the doorbell, and then one for each worker */
} monitor;

_Atomic bool cogo_monitor_asleep;

static void ring(void)
{
    cogo_internal_fd_ring(&monitor.doorbell);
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
    return active;
}

/* A signalfd is ready only for the thread that the signal is for, so by polling a worker's reactor
 * we may have discarded such an event. Any signal in the process makes epoll look at all signalfds
 * again. This thread blocks every signal, and its own come before those for the process. */
static void renew_signal_events(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    if (!sys(SYS_tgkill, sys(SYS_getpid), sys(SYS_gettid), SIGURG))
        sys(SYS_rt_sigtimedwait, &set, NULL, &(struct timespec){0}, KERNEL_SIGSET_SIZE);
}

/* Does the work of the workers that need it. Returns when their next timer is due. */
static int64_t relieve_all(int64_t now)
{
    int64_t next = NEVER;
    FOR_EACH_WORKER (worker) {
        struct sample *sample = &monitor.samples[worker->index];
        struct pollfd *watch = &monitor.watched[worker->index + 1];
        bool has_events = watch->revents;
        bool was_watched = watch->fd >= 0;
        *watch = (struct pollfd){.fd = -1, .events = POLLIN};
        if (sample->relieved && load_relaxed(&worker->ticks) == sample->ticks) {
            cogo_timers_fire(worker, now);
            if (cogo_rescue(worker, has_events, &sample->mark))
                watch->fd = cogo_scheduler.poller->descriptor(worker->reactor);
            next = earlier(next, load_relaxed(&worker->timers.earliest));
        }
        if (was_watched && watch->fd < 0)
            renew_signal_events();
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
    struct timespec left;
    uint64_t rings;
    struct held_number doorbell = internal_fd_hold(&monitor.doorbell);
    monitor.watched[0] = (struct pollfd){.fd = doorbell.fd, .events = POLLIN};
    sys(SYS_ppoll, monitor.watched, worker_count() + 1, time_left(deadline, &left));
    if (monitor.watched[0].revents)
        sys(SYS_read, doorbell.fd, &rings, sizeof rings);
    internal_fd_release(&monitor.doorbell, doorbell);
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
    monitor.watched = cogo_alloc_aligned((most + 1) * sizeof *monitor.watched);
    if (!monitor.samples || !monitor.watched)
        return -ENOMEM;
    for (size_t i = 0; i <= most; i++)
        monitor.watched[i].fd = -1;
    long doorbell = sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK);
    int error = cogo_internal_fd_open(&monitor.doorbell, doorbell, &monitor.doorbell);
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
    cogo_internal_fd_close(&monitor.doorbell);
    cogo_free(monitor.samples);
    cogo_free(monitor.watched);
    monitor = (struct monitor){0};
    store_relaxed(&cogo_monitor_asleep, false);
}
