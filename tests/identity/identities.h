/* What the tests of thread identities share. Their runtimes have no spares, which would hide a call
 * that blocks its worker. */
#pragma once

#include "support.h"

void start_with_identities(int workers);
/* Runs `body` as a task, with 1, 2 and 8 workers. Skips the test in a build without identities. */
void run_with_identities(void (*body)(void));

#define TEST_WITH_IDENTITIES(suite, name) TEST_WITH(run_with_identities, suite, name)

/* Runs fn(0) to fn(count - 1) as tasks at once, and returns the sum of their results. */
intptr_t run_many(const co_attr *attr, int count, co_fn fn);
co_stats total_stats(void);
