/* Requests of all sizes race deadlines and cancellation. No permit is lost or doubled. Each user
 * ends by releasing one into a second semaphore, which is freed as soon as all are taken. */
#include "crowd.h"

enum { PERMITS = 5 };

static co_semaphore pool = CO_SEMAPHORE_INIT(PERMITS);
static co_semaphore *departures;
static atomic_int in_use;

static void *borrow(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    for (uint64_t left = random_below(&random, 60); left; left--) {
        int count = 1 + (int)random_below(&random, PERMITS);
        if (!succeeded(left % 8 ? co_semaphore_acquire(&pool, count, random_deadline(&random))
                                : co_semaphore_tryacquire(&pool, count)))
            continue;
        CHECK(atomic_fetch_add_explicit(&in_use, count, memory_order_relaxed) + count <= PERMITS);
        random_pause(&random);
        atomic_fetch_sub_explicit(&in_use, count, memory_order_relaxed);
        co_semaphore_release(&pool, count);
    }
    co_semaphore_release(departures, 1);
    return NULL;
}

static void *await_departures(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    while (!succeeded(co_semaphore_acquire(departures, CROWD, random_deadline(&random))))
        continue;
    free(departures);
    CHECK_EQUAL(co_semaphore_tryacquire(&pool, PERMITS + 1), -EBUSY);
    CHECK_EQUAL(co_semaphore_tryacquire(&pool, PERMITS), 0);
    co_semaphore_release(&pool, PERMITS);
    return NULL;
}

void stress_round(uint64_t *random)
{
    departures = calloc(1, sizeof *departures);
    co_task *auditor = stress_spawn(random, await_departures, random_seed(random));
    run_crowd(random, borrow);
    stress_join(auditor);
}
