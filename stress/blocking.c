/* Blocking calls race cancellation and limits. A call that reports success has run exactly once and
 * any other not at all, and its argument is freed as soon as it returns. */
#include "crowd.h"

struct errand {
    uint64_t random;
    int runs;
};

static void *run_errand(void *arg)
{
    struct errand *errand = arg;
    random_pause(&errand->random);
    errand->runs++;
    return errand;
}

static void *send_errands(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    for (int i = 0; i < 10; i++) {
        struct errand *errand = calloc(1, sizeof *errand);
        errand->random = random;
        void *result = NULL;
        co_deadline outer = co_limit_begin(random_deadline(&random));
        int error = co_blocking_call(run_errand, errand, &result);
        co_limit_end(outer);
        CHECK(error ? error == -ECANCELED && !result : result == errand);
        CHECK_EQUAL(errand->runs, !error);
        free(errand);
    }
    return NULL;
}

void stress_round(uint64_t *random)
{
    run_crowd(random, send_errands);
}
