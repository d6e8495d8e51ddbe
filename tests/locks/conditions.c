/* A condition variable may be freed once its waiters have been signalled. Here it is unmapped, so
 * whoever still touches it crashes. */
#include "support.h"

#include <sys/mman.h>

static co_mutex mutex;
static co_cond *cond;
static atomic_bool hogging, may_end;

static void *await_signal(void *deadline)
{
    co_mutex_lock(&mutex);
    int outcome = co_cond_wait(cond, &mutex, *(co_deadline *)deadline);
    co_mutex_unlock(&mutex);
    return AS_POINTER(outcome);
}

static void *hog(void *unused)
{
    for (hogging = true; !may_end;)
        continue;
    return unused;
}

Test(conditions, may_be_freed_while_notified_waiters_sit_behind_a_hog)
{
    co_attr pinned = {.worker = CO_WORKER(0)};
    co_deadline never = CO_FOREVER;
    cond = mmap(NULL, sizeof *cond, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(cond, MAP_FAILED);
    start_runtime(2, 1);
    co_task *waiters[3];
    for (int i = 0; i < 3; i++)
        await_parked(waiters[i] = spawn_with(&pinned, await_signal, &never));
    co_task *hogger = spawn_with(&pinned, hog, NULL);
    while (!hogging)
        co_sleep(CO_US(100));

    co_cancel(waiters[2]);
    co_cond_signal(cond);
    co_cond_broadcast(cond);
    cr_assert_eq(munmap(cond, sizeof *cond), 0);
    for (co_stats stats = {0}; !stats.hogs; co_sleep(CO_MS(5)))
        co_stats_read(0, &stats);
    may_end = true;
    for (int i = 0; i < 3; i++)
        cr_assert_eq(join(waiters[i]), i == 2 ? -ECANCELED : 0);
    join(hogger);
}
