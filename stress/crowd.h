/* A round in which tasks and the main thread all use one object, while some are cancelled. */
#pragma once

#include "stress.h"

enum { CROWD = 9 }; /* the users, the main thread included */

/* Runs fn(seed) in each user, and returns the sum of their results. */
static inline long run_crowd(uint64_t *random, co_fn fn)
{
    co_task *users[CROWD - 1];
    for (int i = 0; i < CROWD - 1; i++)
        users[i] = stress_spawn(random, fn, random_seed(random));
    for (int i = 0; i < 3; i++) {
        random_pause(random);
        co_cancel(users[random_below(random, CROWD - 1)]);
    }
    long sum = AS_NUMBER(fn(random_seed(random)));
    for (int i = 0; i < CROWD - 1; i++)
        sum += stress_join(users[i]);
    return sum;
}

/* For the result of a wait that may give up, but not fail otherwise. */
static inline bool succeeded(int result)
{
    CHECK(result >= 0 || result == -ETIMEDOUT || result == -ECANCELED || result == -EBUSY);
    return result >= 0;
}
