/* Waits with deadlines and cancellation race the last job. A wait succeeds only once every job's
 * writes are there, and the last waiter frees the group at once. */
#include "crowd.h"

enum { JOBS = 6 };

static co_waitgroup *group;
static atomic_int waiters, next_job;
static bool done[JOBS];

static void *do_job(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    int job = atomic_fetch_add_explicit(&next_job, 1, memory_order_relaxed);
    for (int i = 0; i < job; i++) {
        co_waitgroup_add(group, 2);
        random_pause(&random);
        co_waitgroup_add(group, -2);
    }
    done[job] = true;
    co_waitgroup_done(group);
    return NULL;
}

static void *await_jobs(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    int error;
    while ((error = co_waitgroup_wait(group, random_deadline(&random))) == -ETIMEDOUT)
        continue;
    bool complete = succeeded(error);
    for (int job = 0; complete && job < JOBS; job++)
        CHECK(done[job]);
    /* The main thread is never cancelled, so some wait has succeeded by then. */
    if (!--waiters)
        free(group);
    return NULL;
}

void stress_round(uint64_t *random)
{
    group = calloc(1, sizeof *group);
    waiters = CROWD;
    next_job = 0;
    co_waitgroup_add(group, JOBS);
    for (int job = 0; job < JOBS; job++)
        done[job] = false;
    for (int job = 0; job < JOBS; job++)
        co_detach(stress_spawn(random, do_job, random_seed(random)));
    run_crowd(random, await_jobs);
}
