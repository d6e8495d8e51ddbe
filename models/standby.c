/* While one worker is in a task and another is idle, an idle one is going to look at it soon. With
 * no worker awake, no alarm is left set. A stolen interrupt reaches its worker all the same.
 *
 * The workers run the real scheduler loop. Time stands still, so no alarm rings and no timed sleep
 * ends; the checks look at what each sleeper has asked for. */
#include "explorer.h"

#include "sched/idle.h"
#include "sched/steal.h"
#include "sched/switch.h"
#include "sched/worker.h"

enum { WORKERS = 3 };

struct reactor {
    _Atomic int doorbell, alarm;
    _Atomic int has_slept;
    bool asleep, looks_soon, in_task;
};

#include "worker_loop.h"

static struct worker workers[WORKERS];
static struct reactor reactors[WORKERS];
static co_task long_task, short_task;
static int long_runs;

void cogo_poller_wait(struct reactor *reactor, int64_t deadline, struct poll_batch *batch)
{
    (void)batch;
    if (!deadline) {
        atomic_exchange_explicit(&reactor->doorbell, 0, memory_order_acquire);
        return;
    }
    reactor->asleep = true;
    reactor->looks_soon = deadline - clock_now() <= STANDBY_DELAY;
    if (!load_relaxed(&reactor->has_slept))
        atomic_exchange(&reactor->has_slept, 1);
    model_take(&reactor->doorbell);
    reactor->asleep = false;
}

void cogo_poller_wait_any(struct reactor *reactor, struct poll_set *others, int64_t deadline,
                          struct poll_batch *batch)
{
    (void)others;
    cogo_poller_wait(reactor, deadline, batch);
}

void cogo_poller_steal(struct reactor *reactor, struct poll_batch *batch)
{
    batch->count = 0;
    batch->interrupted = atomic_exchange(&reactor->doorbell, 0);
}

void cogo_poller_set_alarm(struct reactor *reactor, int64_t delay)
{
    atomic_exchange_explicit(&reactor->alarm, delay != 0, memory_order_relaxed);
}

bool cogo_poller_has_alarm(struct reactor *reactor)
{
    return reactor;
}

bool cogo_poller_is_used(struct reactor *reactor)
{
    return reactor == reactors;
}

/* The idle check covers these. */
struct theft cogo_steal(struct worker *thief)
{
    (void)thief;
    return (struct theft){0};
}

bool cogo_work_is_on_offer(void)
{
    return false;
}

void cogo_switch_from_scheduler(struct executor *executor, co_task *task)
{
    if (task == &short_task)
        return;
    long_runs++;
    executor->reactor->in_task = true;
    model_exit();
}

/* No worker has a thread, or counts as awake, until a scenario gives it one. */
static void set_up(void)
{
    set_up_runtime(workers, reactors, WORKERS);
    for (int i = 0; i < WORKERS; i++) {
        workers[i].parked = true;
        workers[i].executor.now = clock_now();
    }
}

static void first(void)
{
    work(&workers[0]);
}

static void second(void)
{
    work(&workers[1]);
}

static void set_up_long_task(void)
{
    set_up();
    queue_push(&workers[0].executor, &long_task);
}

/* The last worker sleeps from the start. */
static void set_up_short_task(void)
{
    set_up();
    cogo_idle_count_in();
    cogo_idle_join(&workers[2], false);
    reactors[2].asleep = true;
    queue_push(&workers[1].executor, &short_task);
}

static void set_up_both_tasks(void)
{
    set_up_short_task();
    queue_push(&workers[0].executor, &long_task);
}

/* The last worker has been in one task for long, so the standby need not look at it often. */
static void set_up_held(void)
{
    set_up();
    cogo_idle_count_in();
    workers[2].parked = false;
    workers[2].executor.current = &short_task;
}

static void set_up_held_and_long_task(void)
{
    set_up_held();
    queue_push(&workers[0].executor, &long_task);
}

static void set_up_task_behind_held(void)
{
    set_up_held();
    queue_push(&workers[2].executor, &long_task);
}

static void is_covered(void)
{
    bool any_asleep = false;
    bool covered = false;
    for (const struct reactor *each = reactors; each < reactors + WORKERS; each++) {
        any_asleep |= each->asleep;
        covered |= each->asleep && (each->looks_soon || load_relaxed(&each->alarm));
    }
    model_assert(!reactors[0].in_task || !any_asleep || covered,
                 "no idle worker is going to look at a busy one");
}

static void is_quiet(void)
{
    for (const struct reactor *each = reactors; each < reactors + WORKERS; each++)
        model_assert(!load_relaxed(&each->alarm), "an alarm is set while every worker sleeps");
}

static void send_to_first(void)
{
    cogo_inbox_send(&workers[0].executor, &long_task);
}

static void steal_events(void)
{
    cogo_rescue_events(&workers[0], &(struct poll_set){0});
}

/* As the monitor does. */
static void rescue(void)
{
    long_runs += cogo_rescue_tasks(&workers[2], RESCUE_UNPINNED).first != NULL;
}

static void has_run(void)
{
    model_assert(long_runs == 1, "a worker sleeps with a task in its inbox");
}

static void is_taken_once(void)
{
    model_assert(long_runs + queue_length(&workers[2].executor) == 1,
                 "a task is lost, or taken twice");
    model_assert(long_runs || reactors[1].looks_soon, "a task is left behind a held worker");
}

const struct scenario model_scenarios[] = {
    {"begin", set_up_long_task, {first, second}, is_covered},
    {"cancel", set_up_both_tasks, {first, second}, is_covered},
    {"quiet", set_up_short_task, {second}, is_quiet},
    {"long-sleep", set_up_held_and_long_task, {first, second}, is_covered},
    {"stolen-interrupt", set_up, {first, send_to_first, steal_events}, has_run},
    {"two-rescuers", set_up_task_behind_held, {second, rescue}, is_taken_once},
    {0},
};
