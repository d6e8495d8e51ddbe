/* The driver of a simulation. Every turn of a task ends back here, and whatever has become runnable
 * is moved to one array, from which the seed chooses.
 *
 * Choosing evenly would hardly ever keep one task back for long, which many bugs need. So each task
 * has a rank, and the best of several random candidates runs. The seed sets their number, how often
 * the ranks change, and how often a call that can wait yields first. */
#include "inspect/simulation.h"

#include "base/futex.h"
#include "base/memory.h"
#include "inspect/dump.h"
#include "inspect/report.h"
#include "inspect/standstill.h"
#include "sched/executor.h"
#include "sched/operations.h"
#include "sched/spawn.h"
#include "sched/view.h"

#include <stdlib.h>

/* Real time for which the run waits on something outside it. */
#define OUTSIDE_TIMEOUT SECOND

enum {
    DEFAULT_STEP_LIMIT = 10 * 1000 * 1000,
    /* A loop that polls would stop time for ever, so this many calls, steps and looks at the clock
     * at one moment take a millisecond. */
    EVENTS_PER_MILLISECOND = 10 * 1000,
};

enum progress { WAITING_TO_START, STARTED, FINISHED };

struct simulation {
    co_simulation options;
    co_fn fn;
    void *value; /* the argument, and then the result */
    int error;
    _Atomic uint32_t progress;

    /* The worker's. */
    uint64_t random, first_id;
    uint64_t candidates, rerank_odds, yield_odds, ranking;
    int64_t now;
    int events_now;
    co_task **runnable;
    size_t count, capacity;
    bool winding_up;
};

static THREAD_LOCAL struct simulation *starting;
static struct simulation *current;

/* The finaliser of SplitMix64. */
static uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static uint64_t draw(struct simulation *run, uint64_t bound)
{
    return scramble(run->random += UINT64_C(0x9e3779b97f4a7c15)) % bound;
}

static void set_time(struct simulation *run, int64_t now)
{
    run->now = now;
    run->events_now = 0;
    cogo_driver_set_time(now);
}

static void count_event(struct simulation *run)
{
    if (++run->events_now == EVENTS_PER_MILLISECOND)
        set_time(run, earlier(run->now, NEVER - 2 * MILLISECOND) + MILLISECOND);
}

/* The driver's own looks do not count, as their number depends on the world outside. */
static int64_t virtual_clock(void)
{
    if (current_task())
        count_event(current);
    return current->now;
}

static bool preempts(void)
{
    return !draw(current, current->yield_odds);
}

static bool make_room(struct simulation *run)
{
    if (run->count < run->capacity)
        return true;
    if (!ARRAY_GROW(run->runnable, run->capacity))
        return false;
    run->capacity = run->capacity ? 2 * run->capacity : 1;
    return true;
}

static void collect_own(struct simulation *run)
{
    for (co_task *task = NULL; make_room(run); run->runnable[run->count++] = task) {
        task = cogo_driver_take();
        if (!task)
            return;
    }
    if (!run->count)
        cogo_fatal(NULL, "there is no memory for the simulation");
}

static void collect_sent(struct simulation *run)
{
    cogo_driver_collect_sent();
    collect_own(run);
}

/* Sleeps until something happens outside, or until a moment in real time. Returns false after that
 * moment. */
static bool await_outside(struct simulation *run, int64_t until)
{
    int64_t left = until - cogo_clock_real();
    if (left <= 0)
        return false;
    cogo_driver_sleep(run->now + earlier(left, NEVER - run->now));
    collect_own(run);
    collect_sent(run);
    return true;
}

static bool is_among(const struct simulation *run, size_t first, const co_task *task)
{
    while (first < run->count && run->runnable[first] != task)
        first++;
    return first < run->count;
}

/* Gathers what a turn has made runnable, in an order that no other thread affects. A blocking call
 * is waited for, so that it takes no time and no other task runs meanwhile. */
static void collect_after(struct simulation *run, const co_task *task)
{
    size_t first = run->count;
    cogo_driver_collect_due();
    collect_own(run);
    collect_sent(run);
    uint8_t state = task ? load_relaxed(&task->state) : TASK_FREE;
    if (state == TASK_FREE || state == TASK_DONE || cogo_waker_of(task) != WAKER_HELPER)
        return;
    int64_t until = cogo_clock_real() + OUTSIDE_TIMEOUT;
    while (!is_among(run, first, task) && await_outside(run, until))
        continue;
}

/* Every task waits. Returns false if they will for good. */
static bool await_work(struct simulation *run)
{
    int64_t next = cogo_driver_next_timer();
    if (next != NEVER) {
        set_time(run, next > run->now ? next : run->now);
        collect_after(run, NULL);
        return true;
    }
    struct wait_census census = cogo_wait_census();
    if (census.busy || census.by_waker[WAKER_HELPER])
        return await_outside(run, cogo_clock_real() + OUTSIDE_TIMEOUT);
    int64_t until = census.by_waker[WAKER_WORLD] ? cogo_clock_real() + OUTSIDE_TIMEOUT : 0;
    while (!run->count && await_outside(run, until))
        continue;
    return run->count > 0;
}

static uint64_t rank_of(const struct simulation *run, size_t index)
{
    return scramble(run->ranking + run->runnable[index]->id - run->first_id);
}

static co_task *choose(struct simulation *run)
{
    if (!draw(run, run->rerank_odds))
        run->ranking = draw(run, UINT64_MAX);
    size_t best = 0;
    for (uint64_t i = 0; run->count > 1 && i < run->candidates; i++) {
        size_t candidate = (size_t)draw(run, run->count);
        if (!i || rank_of(run, candidate) > rank_of(run, best))
            best = candidate;
    }
    co_task *task = run->runnable[best];
    run->runnable[best] = run->runnable[--run->count];
    return task;
}

static void run_turn(struct simulation *run, co_task *task)
{
    if (run->winding_up)
        cogo_wait_cancel(task);
    count_event(run);
    cogo_driver_run(task);
    collect_after(run, task);
}

static void cancel_task(co_task *task, void *unused)
{
    (void)unused;
    if (load_relaxed(&task->state) >= TASK_WAITING)
        cogo_wait_cancel(task);
}

static int by_id(const void *left, const void *right)
{
    uint64_t a = (*(co_task *const *)left)->id;
    uint64_t b = (*(co_task *const *)right)->id;
    return (a > b) - (a < b);
}

/* The order of the records depends on what the process has done before, and must not count. */
static void wind_up(struct simulation *run)
{
    run->winding_up = true;
    cogo_records_visit(cancel_task, NULL);
    collect_own(run);
    if (run->count)
        qsort(run->runnable, run->count, sizeof *run->runnable, by_id);
}

static int run_tasks(struct simulation *run, const co_task *first)
{
    uint64_t steps_left = run->options.step_limit ? run->options.step_limit : DEFAULT_STEP_LIMIT;
    collect_own(run);
    while (cogo_driver_has_tasks()) {
        if (!run->winding_up && load_relaxed(&first->state) == TASK_DONE)
            wind_up(run);
        if (!run->count && !await_work(run))
            return -EDEADLK;
        if (run->count && !steps_left--)
            return -ETIMEDOUT;
        if (run->count)
            run_turn(run, choose(run));
    }
    return 0;
}

/* Takes a task out of its wait, and out of the run queues. */
static void withdraw_task(co_task *task, void *arg)
{
    struct simulation *run = arg;
    if (wait_claim(task, -ECANCELED))
        cogo_wait_wake(task);
    cogo_timer_withdraw(task);
    run->count = 0;
    collect_sent(run);
}

/* Objects of the program may still point to the task and into its stack, so both stay for good, in
 * a state that nobody can claim. */
static void abandon_task(co_task *task, void *unused)
{
    (void)unused;
    uint8_t state = load_relaxed(&task->state);
    if (state != TASK_FREE && state != TASK_DONE)
        cogo_driver_abandon(task);
}

static void give_up(struct simulation *run)
{
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, run->error == -EDEADLK
                            ? "deadlock: every task of the simulation waits for good"
                            : "the simulation has reached its step limit");
    cogo_log_add(&line, run->winding_up ? ", after its first task has returned" : "");
    cogo_log_print(&line);
    cogo_report_here(cogo_dump_write, 0);
    cogo_records_visit(withdraw_task, run);
    cogo_records_visit(abandon_task, NULL);
}

static void seed(struct simulation *run)
{
    static const uint8_t candidates[] = {1, 1, 4, 32};
    run->random = scramble(run->options.seed);
    run->candidates = candidates[draw(run, ARRAY_LENGTH(candidates))];
    run->rerank_odds = UINT64_C(4) << 2 * draw(run, 4);
    run->yield_odds = UINT64_C(1) << draw(run, 4);
    run->ranking = draw(run, UINT64_MAX);
    cogo_driver_begin((uint32_t)draw(run, UINT32_MAX));
}

static void simulate(struct simulation *run)
{
    seed(run);
    set_time(run, VIRTUAL_START);
    cogo_clock_replace(virtual_clock);
    /* The first task follows the caller, which a race detector must see through the scheduler. */
    sanitizer_hide_end();
    happens_after(run);
    co_task *first;
    run->error = cogo_spawn(&(struct spawn_request){.handle = &first,
                                                    .attr = &(co_attr){.name = "simulation"},
                                                    .fn = run->fn,
                                                    .arg = run->value});
    sanitizer_hide_begin();
    if (!run->error) {
        run->first_id = first->id;
        run->error = run_tasks(run, first);
        run->value = load_relaxed(&first->state) == TASK_DONE ? first->value : NULL;
        co_detach(first);
    }
    if (run->error == -EDEADLK || run->error == -ETIMEDOUT)
        give_up(run);
    cogo_clock_replace(NULL);
    cogo_free(run->runnable);
}

static void set_progress(struct simulation *run, enum progress progress)
{
    /* Release: pairs with the loads in drive and cogo_simulate. */
    atomic_store_explicit(&run->progress, progress, memory_order_release);
    futex_wake(&run->progress, 1);
}

static void drive(void)
{
    struct simulation *run = current;
    /* Acquire: pairs with set_progress. The start may yet fail, and then the phase says so. */
    for (unsigned attempts = 0; !atomic_load_explicit(&run->progress, memory_order_acquire);) {
        if (atomic_load(&cogo_scheduler.phase) == PHASE_EXITING)
            return;
        cogo_backoff(&attempts);
    }
    simulate(run);
    set_progress(run, FINISHED);
}

const struct driver *cogo_simulation_driver(void)
{
    static const struct driver driver = {drive, preempts};
    if (!starting)
        return NULL;
    current = starting;
    return &driver;
}

int cogo_simulate(const co_simulation *options, co_fn fn, void *arg, void **result,
                  void (*watch)(bool on))
{
    struct simulation run = {
        .options = options ? *options : (co_simulation){0}, .fn = fn, .value = arg};
    for (size_t i = 0; i < ARRAY_LENGTH(run.options.reserved); i++)
        if (run.options.reserved[i])
            return -EINVAL;
    if (!fn)
        return -EINVAL;
    starting = &run;
    int error = co_start(&(co_config){.workers = 1, .spares = CO_NO_SPARES});
    starting = NULL;
    if (error)
        return error == -EALREADY || error == -ESHUTDOWN ? -EBUSY : error;
    if (watch)
        watch(true);
    happens_before(&run);
    set_progress(&run, STARTED);
    /* Acquire: pairs with set_progress. */
    while (atomic_load_explicit(&run.progress, memory_order_acquire) != FINISHED)
        futex_wait(&run.progress, STARTED, NEVER);
    if (watch)
        watch(false);
    co_shield_begin();
    co_stop(CO_FOREVER);
    co_shield_end();
    if (result)
        *result = run.value;
    return run.error;
}

int co_simulate(const co_simulation *options, co_fn fn, void *arg, void **result)
{
    return cogo_simulate(options, fn, arg, result, NULL);
}

uint64_t co_simulation_draw(uint64_t bound)
{
    return bound && clock_is_virtual() ? draw(current, bound) : 0;
}
