/* The monitor never sleeps for good while a worker is awake. It takes a stuck worker's task exactly
 * once, and hires a spare for it. A place that becomes a regular worker's has a thread.
 *
 * The monitor runs its real loop. Each of its timed sleeps moves the clock on, and after a few of
 * them it ends. Starting a thread, and what the kernel says of one, are stand-ins. */
#include "explorer.h"

#include "sched/lifecycle.h"
#include "sched/monitor.h"
#include "sched/run_queue.h"
#include "sched/steal.h"
#include "sched/switch.h"
#include "sched/worker.h"

struct reactor {
    _Atomic int doorbell;
};

#include "worker_loop.h"

static struct worker workers[2];
static struct reactor reactors[3];
static co_task hog, victim, other;
static void *(*monitor_main)(void *);
static int timed_sleeps_left, hires, owner_took;
static bool monitor_keeps_looking, spare_has_thread;

int cogo_poller_create(struct reactor **created, bool unattended)
{
    (void)unattended;
    *created = &reactors[2];
    return 0;
}

int cogo_poller_open(struct reactor *reactor)
{
    return !reactor;
}

int cogo_poller_reserve(struct reactor *reactor)
{
    return !reactor;
}

int cogo_poller_open_alarm(struct reactor *reactor)
{
    return !reactor;
}

bool cogo_poller_has_alarm(struct reactor *reactor)
{
    return !reactor;
}

bool cogo_poller_is_used(struct reactor *reactor)
{
    return !reactor;
}

void cogo_poller_wait(struct reactor *reactor, int64_t deadline, struct poll_batch *batch)
{
    (void)batch;
    if (deadline == NEVER) {
        model_take(&reactor->doorbell);
    } else if (reactor == &reactors[2] && timed_sleeps_left--) {
        model_nanoseconds = deadline - SECOND;
    } else if (reactor == &reactors[2]) {
        monitor_keeps_looking = true;
        model_exit();
    }
}

int cogo_thread_start(pthread_t *thread, void *(*main)(void *), void *arg)
{
    (void)thread, (void)arg;
    monitor_main = main;
    return 0;
}

void cogo_thread_name(const char *name)
{
    (void)name;
}

int64_t cogo_thread_cpu_time(int thread)
{
    return thread;
}

void cogo_thread_state_open(struct internal_fd *file, pthread_t thread)
{
    (void)file, (void)thread;
}

enum thread_state cogo_thread_state(struct internal_fd *kept, int thread)
{
    (void)kept;
    return thread == 1 ? THREAD_SLEEPS : THREAD_IS_RUNNABLE;
}

int cogo_worker_hire(struct worker *worker)
{
    model_assert(!spare_has_thread, "a place gets a second thread");
    spare_has_thread = true;
    hires++;
    store_relaxed(&worker->role, ROLE_HIRED);
    return 0;
}

int64_t cogo_trim(struct trimmer *trimmer, int64_t now, bool active)
{
    (void)trimmer, (void)now, (void)active;
    return NEVER;
}

void cogo_offers_recall(void)
{
}

struct theft cogo_steal(struct worker *thief)
{
    (void)thief;
    return (struct theft){0};
}

void cogo_switch_from_scheduler(struct executor *executor, co_task *task)
{
    (void)executor, (void)task;
    model_give_up("the spare has found a task");
}

static void set_up(void)
{
    set_up_runtime(workers, reactors, 2);
    cogo_scheduler.places = 2;
    cogo_scheduler.staffed = cogo_scheduler.regular = cogo_scheduler.most_spares = 1;
    workers[0].parked = workers[1].parked = true;
    workers[0].role = ROLE_HIRED;
    cogo_monitor_start();
}

static void run_monitor(void)
{
    monitor_main(NULL);
}

static void wake_up(void)
{
    monitor_note_activity(&workers[0]);
}

static void is_watching(void)
{
    model_assert(monitor_keeps_looking, "the monitor sleeps while a worker is awake");
}

static void set_up_blocked(void)
{
    set_up();
    workers[0].parked = false;
    workers[0].executor.current = &hog;
    workers[0].executor.thread_id = 1;
    workers[0].executor.run_next = &victim;
    timed_sleeps_left = 2;
}

static void set_up_descheduled(void)
{
    set_up_blocked();
    workers[0].executor.thread_id = 2;
    cogo_global_push(&other);
    timed_sleeps_left = 5;
}

/* The hog's turn ends. */
static void pick_next(void)
{
    owner_lock(&workers[0].executor.queue_lock);
    count_up(&workers[0].executor.ticks, 1);
    owner_took = run_queue_take(&workers[0]) != NULL;
    owner_unlock(&workers[0].executor.queue_lock);
}

static void is_taken_once(void)
{
    model_assert(owner_took + cogo_global_length() == 1 && !queue_length(&workers[0].executor),
                 "a task is lost, or taken twice");
}

static void has_hired(void)
{
    model_assert(cogo_global_length() == 1 && hires == 1, "a task waits behind a blocked worker");
}

static void has_not_hired(void)
{
    model_assert(!hires, "a spare is hired for a worker that is only descheduled");
}

static void set_up_dismissed(void)
{
    set_up();
    cogo_scheduler.staffed = 2;
    workers[1].spare = spare_has_thread = true;
    workers[1].role = ROLE_DISMISSED;
}

static void spare(void)
{
    work(&workers[1]);
    spare_has_thread = false;
    atomic_store_explicit(&workers[1].role, ROLE_ABSENT, memory_order_release);
}

static void grow(void)
{
    co_worker_count_set(2);
}

static void grow_and_shrink(void)
{
    co_worker_count_set(2);
    co_worker_count_set(1);
}

static void has_lasting_thread(void)
{
    model_assert(spare_has_thread, "a place that has been a regular worker's has no thread");
    model_assert(workers[1].role == (regular_workers() == 2 ? ROLE_HIRED : ROLE_DISMISSED),
                 "a worker has the wrong role");
}

const struct scenario model_scenarios[] = {
    {"sleep", set_up, {run_monitor, wake_up}, is_watching},
    {"rescue", set_up_blocked, {run_monitor, pick_next}, is_taken_once},
    {"blocked", set_up_blocked, {run_monitor}, has_hired},
    {"descheduled", set_up_descheduled, {run_monitor}, has_not_hired},
    {"grow", set_up_dismissed, {spare, grow}, has_lasting_thread},
    {"shrink", set_up_dismissed, {spare, grow_and_shrink}, has_lasting_thread},
    {0},
};
