/* Generators pass from user to user through a channel, and wait under each one's cancellation and
 * limit. No value is lost or doubled, each user's task-local value is the one that they see, and
 * all are dropped half-way. */
#include "crowd.h"

enum { GENERATORS = 4 };

struct counter {
    co_generator *generator;
    long expected;
};

static co_chan *shelf;
static atomic_int destroyed, unwound;

static void destroy(void *badge)
{
    free(badge);
    destroyed++;
}

static co_local badge_key = {destroy};

static int count_up(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    void *badge;
    for (long number = 0; !co_generator_yield(AS_POINTER(number), &badge); number++) {
        succeeded(co_sleep((int64_t)random_below(&random, 8) * 5000 - 20000));
        CHECK(co_local_get(&badge_key) == badge);
    }
    unwound++;
    return 0;
}

static void step(struct counter *counter)
{
    void *number;
    CHECK_EQUAL(co_generator_resume(counter->generator, co_local_get(&badge_key), &number), 1);
    CHECK_EQUAL(AS_NUMBER(number), counter->expected++);
}

static void *borrow_counters(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    CHECK_EQUAL(co_local_set(&badge_key, co_self() ? malloc(1) : NULL), 0);
    for (int i = 0; i < 20; i++) {
        struct counter counter;
        if (!succeeded(co_chan_recv(shelf, &counter, random_deadline(&random))))
            continue;
        co_deadline outer = co_limit_begin(random_deadline(&random));
        step(&counter);
        co_limit_end(outer);
        co_shield_begin();
        CHECK_EQUAL(co_chan_send(shelf, &counter, CO_FOREVER), 0);
        co_shield_end();
    }
    return NULL;
}

void stress_round(uint64_t *random)
{
    destroyed = unwound = 0;
    shelf = co_chan_new(sizeof(struct counter), GENERATORS);
    for (int i = 0; i < GENERATORS; i++) {
        struct counter counter = {co_generator_new(count_up, random_seed(random), 0), 0};
        step(&counter);
        CHECK_EQUAL(co_chan_send(shelf, &counter, CO_NOWAIT), 0);
    }
    run_crowd(random, borrow_counters);
    for (struct counter counter; !co_chan_recv(shelf, &counter, CO_NOWAIT);)
        co_generator_free(counter.generator);
    CHECK(unwound == GENERATORS && destroyed == CROWD - 1);
    co_chan_release(shelf);
}
