/* Calls that fail, time out and are cancelled race for a once. One runs at a time, none after a
 * success, and a lone waiter frees its once while the runner is still on its way out. */
#include "crowd.h"

static co_once once;
static int attempts, successes;

static int attempt(void *random)
{
    CHECK_EQUAL(successes, 0);
    int before = attempts;
    random_pause(random);
    attempts = before + 1;
    int error = random_below(random, 4) ? -EIO : co_checkpoint();
    successes += !error;
    return error;
}

static void *call_until_done(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    for (long failures = 0;; random_pause(&random)) {
        int error = co_once_call(&once, attempt, &random, random_deadline(&random));
        if (!error)
            CHECK_EQUAL(successes, 1);
        if (error == -EIO)
            failures++;
        else if (succeeded(error) || error == -ECANCELED)
            return AS_POINTER(failures);
    }
}

static void *wait_and_free(void *lone)
{
    CHECK_EQUAL(co_once_call(lone, attempt, NULL, CO_FOREVER), 0);
    free(lone);
    return NULL;
}

struct lone_call {
    co_once *once;
    uint64_t *random;
    co_task *waiter;
};

static int start_waiter(void *arg)
{
    struct lone_call *call = arg;
    call->waiter = stress_spawn(call->random, wait_and_free, call->once);
    random_pause(call->random);
    return 0;
}

void stress_round(uint64_t *random)
{
    once = (co_once){0};
    attempts = successes = 0;
    long failures = run_crowd(random, call_until_done);
    CHECK(successes == 1 && attempts > failures);
    struct lone_call call = {calloc(1, sizeof(co_once)), random, NULL};
    CHECK_EQUAL(co_once_call(call.once, start_waiter, &call, CO_FOREVER), 0);
    stress_join(call.waiter);
}
