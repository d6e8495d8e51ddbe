/* Tests that run in virtual time, where a duration can be checked exactly. */
#pragma once

#include "support.h"

static void (*simulated_body)(void);

static inline void *run_simulated_body(void *unused)
{
    simulated_body();
    return unused;
}

static inline void run_simulated(void (*body)(void))
{
    simulated_body = body;
    CHECK_EQUAL(co_explore(&(co_simulation){.seeds = 10}, run_simulated_body, NULL, NULL), 0);
}

#define TEST_SIMULATED(suite, name) TEST_WITH(run_simulated, suite, name)

/* To the nearest millisecond. */
static inline int64_t ms_since(int64_t start)
{
    return (co_now() - start + CO_US(500)) / CO_MS(1);
}
