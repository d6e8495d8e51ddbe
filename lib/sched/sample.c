#include "sched/sample.h"

#include "base/thread.h"
#include "sched/rescue.h"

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
    enum thread_state state = cogo_thread_state(thread);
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

bool cogo_sample_take(struct worker *worker, const struct circumstances *around)
{
    struct worker_sample *sample = &worker->sample;
    uint64_t ticks = load_relaxed(&worker->executor.ticks);
    bool moved = ticks != sample->ticks;
    bool resting = load_relaxed(&worker->resting);
    bool in_task = !resting && running_task(&worker->executor);
    sample->in_same_turn = in_task && !moved;
    if (!sample->in_same_turn) {
        *sample = (struct worker_sample){.ticks = ticks,
                                         .turn_seen_at = around->now,
                                         .cpu = sample->cpu,
                                         .cpu_at = resting ? 0 : sample->cpu_at,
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
    return moved || !resting;
}
