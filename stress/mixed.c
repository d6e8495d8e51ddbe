/* The other programs at once, each on a thread of its own, in one runtime with the hooks. The build
 * renames each one's round, and lists them in PARTS. */
#include "stress.h"

#include <pthread.h>

#define PART(name) void round_##name(uint64_t *random);
PARTS
#undef PART

static struct part {
    void (*round)(uint64_t *random);
    uint64_t random;
    pthread_t thread;
} parts[] = {
#define PART(name) {.round = round_##name},
    PARTS};

enum { COUNT = sizeof parts / sizeof *parts };

static void *repeat(void *arg)
{
    struct part *part = arg;
    int64_t end = co_now() + CO_MS(200);
    do
        part->round(&part->random);
    while (co_now() < end);
    return NULL;
}

void stress_round(uint64_t *random)
{
    stress_is_mixed = true;
    for (int i = 0; i < COUNT; i++) {
        parts[i].random = (uint64_t)AS_NUMBER(random_seed(random));
        CHECK_EQUAL(pthread_create(&parts[i].thread, NULL, repeat, &parts[i]), 0);
    }
    for (int i = 0; i < COUNT; i++)
        CHECK_EQUAL(pthread_join(parts[i].thread, NULL), 0);
}
