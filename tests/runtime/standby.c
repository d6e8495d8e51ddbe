/* An idle worker does the work of a busy one. The monitor would too, but it needs two samples that
 * are 2 ms apart. So each test goes on until some rounds have been served in less time than that,
 * which on a loaded machine may take many, and a missing takeover is a hang. */
#include "support.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { QUICK_ROUNDS = 3 };

static atomic_bool served, go;
static int fds[2];

static void *serve_input(void *hooked)
{
    char byte;
    CHECK_EQUAL(hooked ? read(fds[0], &byte, 1) : co_read(fds[0], &byte, 1, CO_FOREVER), 1);
    served = true;
    return NULL;
}

static void *serve_timer(void *unused)
{
    while (!go)
        CHECK_EQUAL(co_sleep(CO_US(500)), 0);
    served = true;
    return unused;
}

static void *serve_yield(void *unused)
{
    while (!go)
        co_gosched();
    served = true;
    return unused;
}

struct victim {
    co_fn serve;
    void *arg;
    atomic_int worker;
};

static void *note_worker_and_serve(void *arg)
{
    struct victim *victim = arg;
    victim->worker = co_worker_index();
    /* A task that has learnt its worker stays there for its hooked calls, until it switches. */
    co_gosched();
    return victim->serve(victim->arg);
}

/* Returns whether the victim was behind this task, and was served quickly all the same. */
static void *hold_worker(void *arg)
{
    struct victim *victim = arg;
    served = go = false;
    victim->worker = -1;
    co_task *task = spawn(note_worker_and_serve, victim);
    for (int i = 0; i < 3 || victim->worker < 0; i++)
        co_gosched();
    int64_t began = co_now();
    go = true;
    if (victim->serve == serve_input)
        CHECK_EQUAL(syscall(SYS_write, fds[1], "x", 1), 1);
    while (!served)
        continue;
    bool quick = co_now() - began < CO_US(1500) && victim->worker == 0;
    join(task);
    return AS_POINTER(quick);
}

static void take_over(co_fn serve, void *arg)
{
    for (int workers = 2; workers <= 8; workers += 6) {
        start_runtime(workers, 0);
        for (int quick = 0; quick < QUICK_ROUNDS;) {
            unix_pair(fds);
            struct victim victim = {.serve = serve, .arg = arg};
            quick +=
                (int)join(spawn_with(&(co_attr){.worker = CO_WORKER(0)}, hold_worker, &victim));
            cr_assert(!co_close(fds[0]) && !co_close(fds[1]));
        }
        stop_runtime();
    }
}

Test(standby, takes_a_busy_workers_descriptors)
{
    take_over(serve_input, NULL);
}

Test(standby, takes_those_of_hooked_calls)
{
#ifdef COGO_UCONTEXT
    cr_skip_test("without a thread identity the reader is pinned");
#endif
    take_over(serve_input, AS_POINTER(true));
}

Test(standby, takes_its_timers)
{
    take_over(serve_timer, NULL);
}

Test(standby, takes_its_queue)
{
    take_over(serve_yield, NULL);
}

static uint64_t sleeps(void)
{
    co_stats stats;
    CHECK_EQUAL(co_stats_read(CO_ALL_WORKERS, &stats), 0);
    return stats.sleeps;
}

static void *compute_briefly(void *unused)
{
    for (int64_t until = co_now() + CO_MS(1); co_now() < until;)
        continue;
    return unused;
}

Test(standby, stands_down_when_no_worker_is_busy)
{
    start_runtime(8, 0);
    for (int i = 0; i < 20; i++)
        join(spawn(compute_briefly, NULL));
    uint64_t seen;
    do {
        seen = sleeps();
        co_sleep(CO_MS(50));
    } while (sleeps() != seen);
    cr_assert_gt(seen, 0);
}
