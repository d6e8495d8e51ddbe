#include "sched/idle.h"

#include "sched/executor.h"
#include "sched/observer.h"
#include "sched/run_queue.h"
#include "sched/steal.h"

/* A turn that has lasted this long is likely to last longer than it takes to move a task. */
#define LONG_TURN (40 * MICROSECOND)
/* The kernel adds its timer slack to this, which is 50 microseconds unless the program sets it. */
#define BETWEEN_LOOKS (20 * MICROSECOND)
/* While we wait on another's reactor we may discard the event of a signalfd, which the end of our
 * wait brings back. So no such wait is longer than this. */
#define LONGEST_WATCH MILLISECOND

#define FOR_EACH_OTHER(each, self) FOR_WORKERS_UP_TO(each, standby_range()) if ((each) != (self))

static bool is_parked(struct worker *worker)
{
    /* Seq_cst: handshake 4. */
    return atomic_load(&worker->parked);
}

/* Tasks that the held one wakes go to the deque, where an idle worker is woken for them. The end of
 * its turn takes the worker to its scheduler, which clears the mark and sets the alarm. These
 * stores may lose a race with the owner's, which costs only time. */
static void mark_as_held(struct worker *worker)
{
    store_relaxed(&worker->executor.switches.left, 0);
    if (load_relaxed(&worker->executor.eager_wakes) <= 0)
        store_relaxed(&worker->executor.eager_wakes, 1);
    store_relaxed(&worker->held, true);
}

/* Notes the turn that the worker is in, and says whether an earlier look found it there too. A look
 * takes a cache line from the worker, so there is none while the last note is fresh. */
static bool is_held(struct worker *worker, int64_t now)
{
    if (now - load_relaxed(&worker->noted_at) < LONG_TURN)
        return false;
    uint64_t ticks = load_relaxed(&worker->executor.ticks);
    if (ticks != load_relaxed(&worker->noted_turn)) {
        worker_note_turn(worker, ticks, now);
        return false;
    }
    if (!running_task(&worker->executor))
        return false;
    mark_as_held(worker);
    return true;
}

static bool all_are_held(struct worker *standby)
{
    FOR_EACH_OTHER (worker, standby)
        if (!is_parked(worker) && !is_held(worker, standby->executor.now))
            return false;
    return true;
}

int64_t cogo_standby_plan(struct worker *standby, struct poll_set *watched)
{
    int64_t now = standby->executor.now;
    int64_t until = now + LONGEST_WATCH;
    bool looks_soon = false;
    bool any_held = false;
    FOR_EACH_OTHER (worker, standby) {
        if (is_parked(worker))
            continue;
        if (!is_held(worker, now)) {
            looks_soon = true;
            continue;
        }
        any_held = true;
        until = earlier(until, load_relaxed(&worker->executor.timers.earliest));
        looks_soon |= rescue_may_find_tasks(worker, RESCUE_UNPLACED);
        if (!cogo_poller_is_used(worker->executor.reactor))
            continue;
        if (watched->count < POLL_SET)
            watched->reactors[watched->count++] = worker->executor.reactor;
        else
            looks_soon = true;
    }
    if (!looks_soon) {
        cogo_idle_uncover(standby);
        chaos_point();
        looks_soon = !all_are_held(standby);
    }
    if (looks_soon)
        return earlier(until, now + BETWEEN_LOOKS);
    return any_held ? until : NEVER;
}

static void take_tasks(struct worker *worker, struct worker *held)
{
    struct task_list tasks = cogo_rescue_tasks(held, RESCUE_UNPLACED);
    int count = 0;
    owner_lock(&worker->executor.queue_lock);
    for (co_task *task; (task = task_list_pop(&tasks)); count++)
        queue_push(&worker->executor, task);
    owner_unlock(&worker->executor.queue_lock);
    count_up(&worker->steals, (uint64_t)count);
    if (count)
        OBSERVE(stolen, held->executor.index, count);
}

bool cogo_standby_take_over(struct worker *worker, struct poll_set *watched)
{
    /* Where there is a standby, the others need not make the same system calls. */
    bool on_duty = !load_relaxed(&cogo_idle.standby);
    FOR_EACH_OTHER (other, worker) {
        if (!on_duty || queue_length(&worker->executor))
            break;
        if (is_parked(other) || !is_held(other, worker->executor.now))
            continue;
        if (rescue_may_find_tasks(other, RESCUE_UNPLACED))
            take_tasks(worker, other);
        cogo_timers_fire(&other->executor, worker->executor.now);
        cogo_rescue_events(other, watched);
    }
    watched->count = 0;
    return queue_length(&worker->executor) > 0;
}
