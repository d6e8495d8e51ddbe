#include "support.h"

#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ACTORS = 6, SEEDS = 40 };

static uint64_t history;
static co_chan *chans[2];
static co_mutex locks[2];
static int sockets[2];

static void note(uint64_t what)
{
    history = history * 1000003 + what + (uint64_t)co_now();
}

static void *dawdle(void *unused)
{
    usleep((useconds_t)(getpid() + clock()) % 200);
    return unused;
}

static void *act(void *index)
{
    for (int round = 0; round < 6; round++) {
        int item = round;
        co_case cases[] = {co_case_send(chans[0], &item), co_case_recv(chans[1], &item),
                           co_case_recv(chans[0], &item), co_case_send(chans[1], &item)};
        char byte = (char)round;
        switch (co_simulation_draw(5)) {
        case 0:
            co_mutex_lock(&locks[0]);
            co_sleep(CO_MS(co_simulation_draw(3)));
            co_mutex_unlock(&locks[0]);
            break;
        case 1:
            note((uint64_t)co_select(cases, 4, co_after(CO_SEC(5))));
            break;
        case 2:
            CHECK_EQUAL(co_blocking_call(dawdle, NULL, NULL), 0);
            break;
        case 3:
            note((uint64_t)co_read(sockets[0], &byte, 1, co_after(CO_SEC(7))));
            break;
        default:
            CHECK_EQUAL(write(sockets[1], &byte, 1), 1);
        }
        note((uint64_t)(AS_NUMBER(index) * 64 + item * 8 + byte));
    }
    return NULL;
}

static void *linger(void *index)
{
    CHECK_EQUAL(co_sleep(CO_SEC(1000000)), -ECANCELED);
    note((uint64_t)AS_NUMBER(index));
    return NULL;
}

static void *ensemble(void *unused)
{
    history = 0;
    unix_pair(sockets);
    co_task *tasks[ACTORS];
    for (int i = 0; i < 2; i++)
        chans[i] = co_chan_new(sizeof(int), (size_t)i);
    for (int i = 0; i < ACTORS; i++) {
        tasks[i] = spawn_with(&(co_attr){.shared_stack = i % 2}, act, AS_POINTER(i));
        CHECK_EQUAL(co_go(linger, AS_POINTER(i)), 0);
    }
    for (int i = 0; i < ACTORS; i++)
        join(tasks[i]);
    for (int i = 0; i < 2; i++) {
        co_chan_release(chans[i]);
        close(sockets[i]);
    }
    return unused;
}

static uint64_t history_of(co_fn fn, uint64_t seed)
{
    CHECK_EQUAL(co_simulate(&(co_simulation){.seed = seed}, fn, NULL, NULL), 0);
    return history;
}

Test(simulation, a_seed_gives_one_order_and_others_give_others)
{
    uint64_t first[SEEDS];
    for (int seed = 0; seed < SEEDS; seed++) {
        first[seed] = history_of(ensemble, (uint64_t)seed);
        for (int other = 0; other < seed; other++)
            CHECK(first[other] != first[seed]);
    }
    for (int seed = SEEDS; seed--;)
        CHECK(history_of(ensemble, (uint64_t)seed) == first[seed]);
}

static void *sign(void *digit)
{
    history = history * 4 + (uint64_t)AS_NUMBER(digit);
    return NULL;
}

static void *three_signers(void *unused)
{
    history = 0;
    for (int i = 1; i <= 3; i++)
        CHECK_EQUAL(co_go(sign, AS_POINTER(i)), 0);
    return unused;
}

static void *select_among_ready(void *unused)
{
    co_chan *closed = co_chan_new(0, 0);
    co_chan_close(closed);
    co_case cases[3];
    for (int i = 0; i < 3; i++)
        cases[i] = co_case_recv(closed, NULL);
    history = (uint64_t)co_select(cases, 3, CO_FOREVER);
    co_chan_release(closed);
    return unused;
}

static int count_histories(co_fn fn)
{
    uint64_t seen = 0;
    for (uint64_t seed = 0; seed < 60; seed++)
        seen |= UINT64_C(1) << history_of(fn, seed);
    return __builtin_popcountll(seen);
}

Test(simulation, seeds_reach_every_order_and_every_case)
{
    CHECK_EQUAL(count_histories(three_signers), 6);
    CHECK_EQUAL(count_histories(select_among_ready), 3);
}

static void *outrun(void *unused)
{
    history = 0;
    co_task *slow = spawn(sign, AS_POINTER(1));
    for (int i = 0; i < 40; i++)
        co_gosched();
    bool starved = !history;
    join(slow);
    return starved ? "starved" : unused;
}

static void *lock_both(void *first)
{
    co_mutex_lock(&locks[AS_NUMBER(first)]);
    co_mutex_lock(&locks[1 - AS_NUMBER(first)]);
    co_mutex_unlock(&locks[0]);
    co_mutex_unlock(&locks[1]);
    return NULL;
}

static void *invert_locks(void *unused)
{
    memset(locks, 0, sizeof locks);
    co_task *other = spawn_with(&(co_attr){.name = "other"}, lock_both, AS_POINTER(1));
    lock_both(AS_POINTER(0));
    join(other);
    return unused;
}

static void *tick(void *unused)
{
    for (;;)
        co_sleep(CO_SEC(1));
    return unused;
}

static void find_and_replay(void)
{
    uint64_t seed;
    void *result;
    CHECK_EQUAL(co_explore(NULL, outrun, NULL, &seed), 1);
    CHECK(!co_simulate(&(co_simulation){.seed = seed}, outrun, NULL, &result) && result);
    CHECK_EQUAL(co_explore(NULL, invert_locks, NULL, &seed), 1);
    CHECK_EQUAL(co_simulate(&(co_simulation){.seed = seed}, invert_locks, NULL, NULL), -EDEADLK);
    CHECK_EQUAL(co_explore(&(co_simulation){.step_limit = 1000}, tick, NULL, NULL), 1);
    CHECK_EQUAL(co_explore(&(co_simulation){.seeds = 5}, three_signers, NULL, NULL), 0);
    start_runtime(2, 0);
    join(spawn(sign, NULL));
    stop_runtime();
}

Test(simulation, starvation_deadlock_and_endless_runs_are_found)
{
    const char *errors = run_in_child(find_and_replay, 0);
    CHECK(strstr(errors, "fails: its function does not return NULL; replay it with COGO_SEED="));
    CHECK(strstr(errors, "fails: it deadlocks") && strstr(errors, "seed 0 fails: it does not end"));
    CHECK(strstr(errors, "task \"other\" (id"));
}

static void (*ending)(void);

static void *end_at_third(void *unused)
{
    if (++history == 3)
        ending();
    return unused;
}

static void explore_to_the_end(void)
{
    co_explore(&(co_simulation){.seed = 10}, end_at_third, NULL, NULL);
}

static void overflow(void)
{
    static void (*volatile again)(void) = overflow;
    again();
    history++;
}

static void leave(void)
{
    exit(EXIT_SUCCESS);
}

Test(simulation, the_seed_is_named_when_the_process_ends)
{
    ending = abort;
    CHECK(strstr(run_in_child(explore_to_the_end, SIGABRT), "cogo: seed 12 fails: it aborts"));
    ending = leave;
    CHECK(strstr(run_in_child(explore_to_the_end, 0), "cogo: seed 12 fails: it exits"));
    ending = overflow;
    const char *errors = run_in_child(explore_to_the_end, SIGSEGV);
    CHECK(strstr(errors, "seed 12 fails: it crashes") && strstr(errors, "stack overflow"));
}

static void *count_run(void *result)
{
    history++;
    return result;
}

static void explore_by_environment(void)
{
    uint64_t seed;
    setenv("COGO_SEEDS", " 7 ", 1);
    CHECK(!co_explore(NULL, count_run, NULL, NULL) && history == 7);
    setenv("COGO_SEED", "18446744073709551615", 1);
    CHECK(!co_explore(&(co_simulation){.seeds = 9}, count_run, NULL, NULL) && history == 8);
    CHECK(co_explore(NULL, count_run, "", &seed) == 1 && seed == UINT64_MAX);
    setenv("COGO_SEED", "x", 1);
    CHECK_EQUAL(co_explore(NULL, count_run, NULL, NULL), -EINVAL);
}

static void *count_locks(void *unused)
{
    (void)unused;
    co_mutex mutex = {0};
    intptr_t count = 0;
    for (int64_t end = co_now() + CO_MS(2); co_now() < end; count++) {
        co_mutex_lock(&mutex);
        co_mutex_unlock(&mutex);
    }
    return AS_POINTER(count);
}

Test(simulation, a_busy_mutex_leaves_no_trace_in_the_next_run)
{
    void *counts[2];
    for (int i = 0; i < 2; i++)
        cr_assert_eq(co_simulate(&(co_simulation){.seed = 1}, count_locks, NULL, &counts[i]), 0);
    cr_assert_eq(counts[0], counts[1]);
}

Test(simulation, settings_and_bad_arguments)
{
    CHECK(strstr(run_in_child(explore_by_environment, 0), "COGO_SEED=\"x\" is not a whole number"));
    CHECK_EQUAL(co_simulate(NULL, NULL, NULL, NULL), -EINVAL);
    CHECK_EQUAL(co_simulate(&(co_simulation){.reserved[7] = 1}, sign, NULL, NULL), -EINVAL);
    CHECK_EQUAL(co_simulation_draw(100), 0);
    start_runtime(1, 0);
    CHECK_EQUAL(co_explore(NULL, sign, NULL, NULL), -EBUSY);
    stop_runtime();
}
