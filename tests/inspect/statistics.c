#include "support.h"

#include <string.h>

static co_chan *chan;
static co_mutex mutex;
static atomic_bool released;

static co_stats total(void)
{
    co_stats stats;
    CHECK_EQUAL(co_stats_read(CO_ALL_WORKERS, &stats), 0);
    return stats;
}

static void *receive(void *unused)
{
    int item;
    co_chan_recv(chan, &item, co_after(CO_SEC(1000)));
    return unused;
}

static void *lock(void *unused)
{
    co_mutex_lock(&mutex);
    co_mutex_unlock(&mutex);
    return unused;
}

static void *yield(void *unused)
{
    co_gosched();
    return unused;
}

TEST_EVERYWHERE(statistics, tasks_by_reason_and_by_worker)
{
    chan = co_chan_new(sizeof(int), 0);
    co_mutex_lock(&mutex);
    co_task *tasks[5];
    for (int i = 0; i < 5; i++)
        await_parked(tasks[i] = spawn(i < 3 ? receive : lock, NULL));
    co_stats parked = total();
    uint64_t self = co_self() != NULL;
    CHECK(parked.tasks == 5 + self && parked.waiting == 5 && parked.running == self);
    CHECK(parked.waiting_for[CO_WAIT_RECEIVE] == 3 && parked.waiting_for[CO_WAIT_MUTEX] == 2);
    CHECK(parked.timers == 3 && parked.mapped_stack_bytes > parked.stack_bytes);
    uint64_t waiting = 0;
    for (int worker = 0; worker < co_worker_count(); worker++) {
        co_stats stats;
        CHECK_EQUAL(co_stats_read(worker, &stats), 0);
        waiting += stats.waiting;
    }
    CHECK_EQUAL(waiting, 5);

    co_chan_close(chan);
    co_mutex_unlock(&mutex);
    for (int i = 0; i < 5; i++)
        join(tasks[i]);
    CHECK(total().wakeups >= parked.wakeups + 5);
    CHECK_EQUAL(total().waiting, 0);
    co_chan_release(chan);
}

TEST_ON_ONE_WORKER(statistics, queues_and_unjoined_tasks)
{
    co_task *tasks[3];
    co_stats before = total();
    CHECK_EQUAL(before.spawns, before.finishes + 1);
    for (int i = 0; i < 3; i++)
        tasks[i] = spawn_with(&(co_attr){.shared_stack = true}, yield, NULL);
    CHECK(total().starting == 3 && total().queued == 3 && total().spawns == before.spawns + 3);
    uint64_t most_saved = 0;
    for (co_stats stats; (stats = total()).unjoined < 3; co_gosched())
        most_saved = stats.saved_stack_bytes > most_saved ? stats.saved_stack_bytes : most_saved;
    CHECK(total().unjoined == 3 && most_saved > 0 && total().saved_stack_bytes == 0);
    CHECK(total().tasks == 1 && total().finishes == before.finishes + 3 && total().queued == 0);
    for (int i = 0; i < 3; i++)
        join(tasks[i]);
    CHECK_EQUAL(total().unjoined, 0);
}

static void *spin(void *unused)
{
    while (!released)
        continue;
    return unused;
}

static void *count_pool_threads(void *unused)
{
    (void)unused;
    return AS_POINTER(total().pool_threads);
}

static void *look_from_the_pool(void *unused)
{
    CHECK(total().spare_threads == 1 && total().hogs >= 1 && total().stuck_workers >= 1);
    CHECK_EQUAL(co_blocking_call(count_pool_threads, NULL, &unused), 0);
    return unused;
}

Test(statistics, hogs_spares_and_the_pool)
{
    start_runtime(1, 1);
    co_task *hog = spawn(spin, NULL);
    while (!total().stuck_workers)
        co_sleep(CO_MS(1));
    CHECK_EQUAL(join(spawn(look_from_the_pool, NULL)), 1);
    released = true;
    join(hog);
    stop_runtime();
}

Test(statistics, bad_arguments_and_names)
{
    co_stats stats;
    CHECK_EQUAL(co_stats_read(CO_ALL_WORKERS, &stats), -ESRCH);
    CHECK_EQUAL(co_stats_print(NULL), -ESRCH);
    start_runtime(2, CO_NO_SPARES);
    CHECK_EQUAL(co_stats_read(2, &stats), -ESRCH);
    CHECK_EQUAL(co_stats_read(-2, &stats), -EINVAL);
    CHECK_EQUAL(co_stats_read(0, NULL), -EINVAL);
    stop_runtime();
    for (int reason = CO_WAIT_NONE; reason <= CO_WAIT_PTHREAD; reason++)
        CHECK(co_wait_reason_name(reason));
    CHECK(!strcmp(co_wait_reason_name(CO_WAIT_RECEIVE), "receive"));
    CHECK(!co_wait_reason_name(CO_WAIT_REASONS) && !co_wait_reason_name(-2));
}

static int child_that_sleeps(void *unused)
{
    (void)unused;
    return co_sleep(1);
}

static int child_that_fails(void *unused)
{
    (void)unused;
    return -EIO;
}

/* Dumps, traces and gdb take a task's function from where this report does. */
Test(statistics, the_children_of_a_scope_are_told_apart_by_their_functions)
{
    CHECK_EQUAL(co_start(&(co_config){.workers = 2, .report_stacks = true}), 0);
    co_scope *scope = co_scope_begin(0);
    CHECK_EQUAL(co_scope_go(scope, child_that_sleeps, NULL), 0);
    CHECK_EQUAL(co_scope_go(scope, child_that_fails, NULL), 0);
    CHECK_EQUAL(co_scope_end(scope), -EIO);
    stop_runtime();

    char report[4096] = "";
    FILE *stream = fmemopen(report, sizeof report, "w");
    CHECK_EQUAL(co_stack_report(stream), 0);
    (void)fclose(stream);
    int lines = 0;
    for (const char *next = report; *next; next++)
        lines += *next == '\n';
    cr_assert_eq(lines, 4, "two headings and two rows, not: %s", report);
}
