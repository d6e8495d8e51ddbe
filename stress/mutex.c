/* Locks, timed locks and tries race cancellation. No increment is lost, and the last user frees the
 * mutex the moment that it has unlocked it. */
#include "stress.h"

enum { TASKS = 10, EACH = 200 };

static struct guarded {
    co_mutex mutex;
    long count;
    int users;
} * guarded;

static long final_count;

static bool acquire(co_mutex *mutex, uint64_t *random)
{
    uint64_t choice = random_below(random, 4);
    if (choice == 0)
        return !co_mutex_trylock(mutex);
    if (choice == 1)
        return !co_mutex_timedlock(mutex, random_deadline(random));
    co_mutex_lock(mutex);
    return true;
}

static void *increment(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    long mine = 0;
    for (int i = 0; i < EACH; i++) {
        if (!acquire(&guarded->mutex, &random))
            continue;
        long seen = guarded->count;
        random_pause(&random);
        guarded->count = seen + 1;
        mine++;
        co_mutex_unlock(&guarded->mutex);
    }
    co_mutex_lock(&guarded->mutex);
    bool last = !--guarded->users;
    final_count = guarded->count;
    co_mutex_unlock(&guarded->mutex);
    if (last)
        free(guarded);
    return AS_POINTER(mine);
}

void stress_round(uint64_t *random)
{
    guarded = calloc(1, sizeof *guarded);
    guarded->users = TASKS + 1;
    co_task *tasks[TASKS];
    for (int i = 0; i < TASKS; i++)
        tasks[i] = stress_spawn(random, increment, random_seed(random));
    co_sleep((int64_t)random_below(random, 1000000));
    for (int i = 0; i < TASKS; i += 3)
        co_cancel(tasks[i]);
    long total = AS_NUMBER(increment(random_seed(random)));
    for (int i = 0; i < TASKS; i++)
        total += stress_join(tasks[i]);
    CHECK_EQUAL(final_count, total);
}
