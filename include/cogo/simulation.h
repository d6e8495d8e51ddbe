/* Tests of concurrent code that repeat exactly.
 *
 * A simulation runs all tasks on one thread. A seed decides which runs next, whether a call that
 * can wait yields first, and which case a select takes. Time is virtual: it jumps to the next
 * deadline when every task waits. docs/debugging.md says what lies outside it. */
#ifndef COGO_SIMULATION_H
#define COGO_SIMULATION_H

#include <cogo/task.h>

/** How to simulate. NULL means all zeros. */
typedef struct co_simulation {
    uint64_t seed;        /**< the seed; for co_explore, the first */
    uint64_t seeds;       /**< COGO_SEEDS: how many co_explore tries; 1000 */
    uint64_t step_limit;  /**< switches after which a run counts as endless; ten million */
    uint64_t reserved[8]; /**< must be zero */
} co_simulation;

/** Starts a runtime, runs fn(arg) as its first task, cancels the tasks that are left when that
 * returns, waits for them, and stops the runtime. `result`, unless NULL, receives what fn returned.
 *
 * Returns 0, -EINVAL, -EBUSY if the runtime is running, or an error of co_start. After a dump on
 * standard error it returns -EDEADLK if every task waits for good, or -ETIMEDOUT at the step
 * limit. The tasks are then abandoned, and their memory is never freed. */
CO_API int co_simulate(const co_simulation *options, co_fn fn, void *arg, void **result);

/** Simulates with one seed after another until a run fails, or with COGO_SEED alone if that is set.
 * A run fails if fn returns anything but NULL, if it deadlocks or is endless, or if it crashes or
 * exits, which ends the process as usual. In each case the seed is printed on standard error.
 *
 * Returns 0 if none failed, 1 if one did, whose seed goes to `failed_seed` unless that is NULL, or
 * an error that kept co_simulate from running. */
CO_API int co_explore(const co_simulation *options, co_fn fn, void *arg, uint64_t *failed_seed);

/** In a simulation, a number below `bound` that is drawn from the seed, for a test's own choices.
 * Elsewhere, and if `bound` is 0, it is 0. */
CO_API uint64_t co_simulation_draw(uint64_t bound);

#endif
