/* What the property tests share. A failure names its seed, and MODEL_SEED=N runs that one alone. */
#pragma once

#include "support.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

static uint64_t model_random;
static char model_note[64];

static inline int pick(int bound)
{
    model_random = (model_random + 1) * 6364136223846793005U;
    return (int)((model_random >> 33) % (uint64_t)bound);
}

static inline void name_the_seed(int number)
{
    if (write(STDERR_FILENO, model_note, strlen(model_note)) < 0 || number == SIGALRM)
        _exit(EXIT_FAILURE);
}

/* Each call goes on with new seeds. */
static inline void for_seeds(int count, void (*trial)(void))
{
    static unsigned long long next_seed;
    const char *chosen = getenv("MODEL_SEED");
    (void)signal(SIGABRT, name_the_seed);
    (void)signal(SIGALRM, name_the_seed);
    for (int i = 0; i < count; i++) {
        unsigned long long seed = chosen ? strtoull(chosen, NULL, 10) : ++next_seed;
        (void)snprintf(model_note, sizeof model_note, "failed with MODEL_SEED=%llu\n", seed);
        model_random = seed << 20;
        alarm(60);
        trial();
    }
    alarm(0);
}
