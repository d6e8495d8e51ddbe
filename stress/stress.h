/* The frame of a stress program: `PROGRAM [SECONDS [SEED]]`, or STRESS_SECONDS and STRESS_SEED.
 *
 * The frame starts the runtime and repeats the program's round until the time is up. A round counts
 * an invariant and checks it. One that makes no end for a minute is a hang. Any failure prints the
 * seed. */
#pragma once

#include "check.h"

#include <cogo.h>

#include <stdatomic.h>

/* Other programs share the runtime, so its statistics are not this one's alone. */
extern bool stress_is_mixed;

/* Whether this build and its settings give tasks thread identities. */
bool stress_has_identities(void);

/* Supplied by each program. Runs on the main thread. */
void stress_round(uint64_t *random);

static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 33) % bound;
}

/* For a task's own generator. */
static inline void *random_seed(uint64_t *state)
{
    return AS_POINTER(random_below(state, INT32_MAX));
}

/* Starts the runtime, through any shortages that are injected. */
void stress_start(void);
/* On a private or a shared stack, at random. */
co_task *stress_spawn(uint64_t *random, co_fn fn, void *arg);
intptr_t stress_join(co_task *task);
/* Runs `count` calls of `lane` at once, one of them in the caller, each with a seed of its own. */
void stress_lanes(uint64_t *random, int count, co_fn lane);
/* None, passed, or within a few hundred microseconds. */
co_deadline random_deadline(uint64_t *random);
/* Goes straight on, spins, yields or sleeps briefly, whatever cancellation says. */
void random_pause(uint64_t *random);
