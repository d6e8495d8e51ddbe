/* The run under test. One task makes the calls that did not block on a thread, and starts a task
 * for each of the others. Odd seeds run on shared stacks. */
#include "sequence.h"

#include <cogo.h>

#define HUNG_AFTER CO_SEC(30)

static struct {
    struct sequence *sequence;
    const struct sequence *expected;
    co_attr attributes;
    co_task *waiters[MOST_CALLS];
    co_waitgroup parked;
    _Atomic int current;
    int difference;
} run;

/* This can run only once the caller has left their worker. If that was a yield, the caller has its
 * turn again before this ends. */
static void *announce_parking(void *unused)
{
    for (int turn = 0; turn < 3; turn++)
        co_gosched();
    co_waitgroup_done(&run.parked);
    return unused;
}

static void *make_blocking_call(void *arg)
{
    struct call *call = arg;
    co_attr here = {.worker = CO_WORKER(co_worker_index())};
    REQUIRE(co_spawn(NULL, &here, announce_parking, NULL) == 0);
    call_make(call);
    call->is_over = true;
    return NULL;
}

static void start_call(int index)
{
    struct call *call = &run.sequence->calls[index];
    run.sequence->length = index + 1;
    if (!run.expected->calls[index].blocked) {
        call_make(call);
        call_note_end(call, index);
        return;
    }
    call->blocked = false;
    co_waitgroup_add(&run.parked, 1);
    REQUIRE(co_spawn(&run.waiters[index], &run.attributes, make_blocking_call, call) == 0);
    co_waitgroup_wait(&run.parked, CO_FOREVER);
    call_leave_waiting(call);
}

/* Returns the index of a call that differs, or -1. */
static int finish_call(int index)
{
    struct call *calls = run.sequence->calls;
    const struct call *expected = run.expected->calls;
    call_deliver(&calls[index]);
    for (int i = 0; i <= index; i++) {
        if (run.waiters[i] && (expected[i].ended_after == index || calls[i].is_over)) {
            run.current = i;
            if (co_join(run.waiters[i], NULL, CO_FOREVER))
                return i;
            run.waiters[i] = NULL;
            call_note_end(&calls[i], index);
        }
        if (calls[i].ended_after == index && !calls_are_equal(&calls[i], &expected[i]))
            return i;
    }
    call_finish(&calls[index]);
    /* A call that goes on waiting takes its part of what has come. */
    while (count_unread(run.sequence) != expected[index].unread)
        if (co_sleep(CO_US(50)))
            return index;
    return calls[index].broken_pipes == expected[index].broken_pipes ? -1 : index;
}

static void *make_calls(void *unused)
{
    sequence_begin(run.sequence, run.expected->seed);
    for (int index = 0; index < run.expected->length && run.difference < 0; index++) {
        run.current = index;
        start_call(index);
        run.difference = finish_call(index);
    }
    co_shield_begin();
    for (int i = 0; i < MOST_CALLS; i++) {
        if (run.waiters[i]) {
            co_cancel(run.waiters[i]);
            REQUIRE(co_join(run.waiters[i], NULL, CO_FOREVER) == 0);
        }
    }
    sequence_end(run.sequence);
    co_shield_end();
    return unused;
}

int run_on_tasks(struct sequence *sequence, const struct sequence *expected)
{
    memset(&run, 0, sizeof run);
    run.sequence = sequence;
    run.expected = expected;
    run.attributes.shared_stack = expected->seed % 2;
    run.difference = -1;
    co_task *caller;
    REQUIRE(co_spawn(&caller, &run.attributes, make_calls, NULL) == 0);
    const char *patience = getenv("HUNG_AFTER_MS");
    int64_t longest = patience ? CO_MS(strtol(patience, NULL, 10)) : HUNG_AFTER;
    if (co_join(caller, NULL, co_after(longest)) == 0)
        return run.difference;

    int hung = run.current;
    co_cancel(caller);
    if (co_join(caller, NULL, co_after(longest))) {
        for (int i = 0; i < hung; i++)
            (void)fprintf(stderr, "    %2d %s\n", i, expected->calls[i].text);
        (void)fprintf(stderr, "Seed %ju: call %d cannot be cancelled: %s\n",
                      (uintmax_t)expected->seed, hung, expected->calls[hung].text);
        _exit(1);
    }
    sequence->calls[hung].ended_after = NOT_ENDED;
    return hung;
}
