/* Runs each ordering both ways, between tasks on each kind of stack and plain threads, with either
 * side arriving first, on 1, 2 and 8 workers. `orderings [NAME]`. */
#include "orderings.h"

#include <pthread.h>
#include <string.h>

enum side { PRIVATE, SHARED, THREAD };

struct party {
    co_task *task;
    pthread_t thread;
};

static const char *const side_names[] = {"private", "shared", "thread"};
static const enum side pairings[][2] = {
    {PRIVATE, PRIVATE}, {SHARED, SHARED}, {THREAD, PRIVATE}, {SHARED, THREAD}};

static struct {
    const struct ordering *ordering;
    bool misplaced, taker_first;
    volatile long *variable;
} run;

static _Atomic(void *) prepared, taking, written, running_taker;
static atomic_int reports;

/* ThreadSanitizer calls this after each report. */
__attribute__((no_sanitize_thread)) void __tsan_on_report(void *report)
{
    (void)report;
    __asm__ volatile("" ::: "memory");
    *(volatile int *)&reports += 1;
}

void post(_Atomic(void *) *box, void *value)
{
    atomic_store_explicit(box, value, memory_order_relaxed);
}

void *collect(_Atomic(void *) *box)
{
    void *value;
    co_shield_begin();
    while (!(value = atomic_exchange_explicit(box, NULL, memory_order_relaxed)))
        co_sleep(CO_US(20));
    co_shield_end();
    return value;
}

co_task *taker(void)
{
    return atomic_load_explicit(&running_taker, memory_order_relaxed);
}

/* Only to make the other side's path, waiting or not, the likely one. */
static void dawdle(void)
{
    co_sleep(CO_US(200));
}

static void *give(void *unused)
{
    if (run.ordering->prepare)
        run.ordering->prepare();
    post(&prepared, &run);
    collect(&taking);
    if (run.taker_first)
        dawdle();
    if (!run.misplaced)
        *run.variable = 1;
    run.ordering->give();
    if (run.misplaced)
        *run.variable = 1;
    post(&written, &run);
    return unused;
}

static void *take(void *unused)
{
    collect(&prepared);
    post(&running_taker, co_self());
    post(&taking, &run);
    if (!run.taker_first)
        dawdle();
    run.ordering->take();
    collect(&written);
    *run.variable = 2;
    return unused;
}

static struct party launch(enum side side, co_fn fn)
{
    struct party party = {0};
    if (side == THREAD)
        OK(pthread_create(&party.thread, NULL, fn, NULL));
    else
        OK(co_spawn(&party.task, &(co_attr){.shared_stack = side == SHARED}, fn, NULL));
    return party;
}

static void await_end(struct party party)
{
    OK(party.task ? co_join(party.task, NULL, CO_FOREVER) : pthread_join(party.thread, NULL));
}

static bool run_once(const enum side sides[2])
{
    /* A variable is reported only once. */
    static long variables[1 << 14];
    static size_t used;
    CHECK(used < sizeof variables / sizeof *variables);
    run.variable = &variables[used++];
    int before = atomic_load_explicit(&reports, memory_order_relaxed);
    if (run.ordering->set_up)
        run.ordering->set_up();
    struct party giver = launch(sides[0], give);
    await_end(launch(sides[1], take));
    await_end(giver);
    if (run.ordering->tear_down)
        run.ordering->tear_down();
    int got = atomic_load_explicit(&reports, memory_order_relaxed) - before;
    int wanted = run.misplaced || run.ordering->orders_nothing;
    if (got != wanted)
        printf("%s, %s to %s, %s first, write %s, %d workers: %d reports, wanted %d\n",
               run.ordering->name, side_names[sides[0]], side_names[sides[1]],
               run.taker_first ? "taker" : "giver", run.misplaced ? "late" : "in time",
               co_worker_count(), got, wanted);
    return got == wanted;
}

static int runs, failures;

static void run_table(const struct ordering *table, const char *only)
{
    for (run.ordering = table; run.ordering->name; run.ordering++) {
        if (only && strcmp(only, run.ordering->name) != 0)
            continue;
        for (int variant = 0; variant < (run.ordering->only_in_tasks ? 8 : 16); variant++) {
            run.misplaced = variant & 1;
            run.taker_first = variant & 2;
            failures += !run_once(pairings[variant / 4]);
            runs++;
        }
    }
}

int main(int argc, char **argv)
{
    static const int workers[] = {1, 2, 8};
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; i < 3; i++) {
        OK(co_start(&(co_config){.workers = workers[i], .spares = CO_NO_SPARES}));
        run_table(sync_orderings, argc > 1 ? argv[1] : NULL);
        run_table(io_orderings, argc > 1 ? argv[1] : NULL);
        run_table(hooked_orderings, argc > 1 ? argv[1] : NULL);
        run_table(pthread_orderings, argc > 1 ? argv[1] : NULL);
        OK(co_stop(CO_FOREVER));
    }
    printf("%d runs, %d wrong\n", runs, failures);
    return failures || !runs;
}
