/* No worker sleeps while there is a task that it could run.
 *
 * The workers run the real scheduler loop, and each is held for ever by the first task that it
 * finds, so nobody comes back for what was overlooked. There is no monitor and no standby. The
 * reactor is a doorbell, and stealing takes one task without the pause that the real one gives the
 * owner. */
#include "explorer.h"

#include "sched/idle.h"
#include "sched/priority.h"
#include "sched/run_queue.h"
#include "sched/steal.h"
#include "sched/switch.h"
#include "sched/worker.h"

enum { WORKERS = 2, BUSY = WORKERS };

struct reactor {
    _Atomic int doorbell;
    _Atomic int has_slept;
    bool held;
};

#include "worker_loop.h"

/* The last is in a task from the start. */
static struct worker workers[WORKERS + 1];
static struct reactor reactors[WORKERS + 1];
static co_task tasks[2];

void cogo_poller_wait(struct reactor *reactor, int64_t deadline, struct poll_batch *batch)
{
    (void)batch;
    if (deadline != NEVER) {
        atomic_exchange_explicit(&reactor->doorbell, 0, memory_order_acquire);
        return;
    }
    if (!load_relaxed(&reactor->has_slept))
        atomic_exchange(&reactor->has_slept, 1);
    model_take(&reactor->doorbell);
}

bool cogo_poller_is_used(struct reactor *reactor)
{
    (void)reactor;
    return false;
}

bool cogo_poller_has_alarm(struct reactor *reactor)
{
    (void)reactor;
    return false;
}

bool cogo_standby_take_over(struct worker *worker, struct poll_set *watched)
{
    (void)worker, (void)watched;
    return false;
}

struct theft cogo_steal(struct worker *thief)
{
    (void)thief;
    co_task *task = cogo_deque_steal(&workers[BUSY].deque);
    return (struct theft){.task = task, .count = task != NULL};
}

void cogo_switch_from_scheduler(struct executor *executor, co_task *task)
{
    (void)task;
    executor->reactor->held = true;
    model_exit();
}

static void set_up(void)
{
    set_up_runtime(workers, reactors, ARRAY_LENGTH(workers));
    cogo_deque_init(&workers[BUSY].deque, 2);
}

static void first(void)
{
    work(&workers[0]);
}

static void second(void)
{
    model_await(&reactors[0].has_slept);
    work(&workers[1]);
}

static void send_to_first(void)
{
    cogo_inbox_send(&workers[0].executor, &tasks[0]);
}

static void spawn(void)
{
    run_queue_offer(&workers[BUSY], &tasks[0]);
    idle_notify();
}

static void push_urgent(void)
{
    tasks[0].priority = CLASS_URGENT;
    cogo_global_push(&tasks[0]);
}

/* The second worker queues urgent tasks on its way to its scheduler, and so wakes nobody. */
static void queue_two_urgent(void)
{
    model_await(&reactors[0].has_slept);
    for (int i = 0; i < 2; i++) {
        tasks[i].priority = CLASS_URGENT;
        cogo_priority_push(&workers[1], &tasks[i]);
    }
    work(&workers[1]);
}

static void push_two(void)
{
    cogo_global_push(&tasks[0]);
    cogo_global_push(&tasks[1]);
}

/* The second worker is woken for a task that is gone. As it gives up the search, one task is
 * offered to all and another is sent to it. */
static void distract_searcher(void)
{
    model_await(&reactors[1].has_slept);
    idle_notify();
    cogo_global_push(&tasks[0]);
    cogo_inbox_send(&workers[1].executor, &tasks[1]);
}

static void end_runtime(void)
{
    atomic_store(&cogo_scheduler.phase, PHASE_EXITING);
    cogo_executor_kick(&workers[0].executor);
}

static void work_to_the_end(void)
{
    first();
    reactors[0].held = true;
}

/* A dismissed spare must retire once the last task that stays there has moved away. */
static void set_up_spare(void)
{
    set_up();
    workers[1].spare = true;
    workers[1].role = ROLE_DISMISSED;
    tasks[0].executor = &workers[1].executor;
    resident_add(&tasks[0]);
}

static void spare(void)
{
    work(&workers[1]);
}

static void move_resident(void)
{
    cogo_resident_remove(&tasks[0]);
}

static void has_retired(void)
{
    model_assert(workers[1].role == ROLE_RETIRED, "a spare that nobody needs sleeps for ever");
}

static void at_rest(void)
{
    for (int i = 0; i < WORKERS; i++) {
        if (reactors[i].held || !load_relaxed(&reactors[i].has_slept))
            continue;
        model_assert(!load_relaxed(&workers[i].executor.inbox),
                     "a worker sleeps with a task in its inbox");
        model_assert(!cogo_work_is_on_offer() && !load_relaxed(&cogo_ranked.levels),
                     "a worker sleeps while a task is on offer");
        model_assert(cogo_scheduler.phase == PHASE_RUNNING, "a worker sleeps through the stop");
    }
    model_assert(!load_relaxed(&cogo_idle.searchers), "a searcher is counted that is none");
}

const struct scenario model_scenarios[] = {
    {"inbox", set_up, {first, send_to_first}, at_rest},
    {"spawn", set_up, {first, spawn}, at_rest},
    {"urgent", set_up, {first, push_urgent}, at_rest},
    {"two-urgent", set_up, {first, queue_two_urgent}, at_rest},
    {"exit", set_up, {work_to_the_end, end_runtime}, at_rest},
    {"spare", set_up_spare, {spare, move_resident}, has_retired},
    {"two-tasks", set_up, {first, second, push_two}, at_rest},
    {"distracted", set_up, {first, second, distract_searcher}, at_rest},
    {0},
};
