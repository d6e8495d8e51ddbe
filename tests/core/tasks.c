/* Spawning, joining, sleeping, and what a task keeps when it changes thread. */
#include "support.h"

#include <fenv.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *identity(void *arg)
{
    return arg;
}

static void *sleep_for(void *ns)
{
    return AS_POINTER(co_sleep(AS_NUMBER(ns)));
}

Test(tasks, the_first_spawn_starts_the_runtime)
{
    cr_assert_eq(co_worker_count(), 0);
    cr_assert_eq(join(spawn(identity, AS_POINTER(7))), 7);
    cr_assert_gt(co_worker_count(), 0);
    cr_assert_eq(co_start(NULL), -EALREADY);
}

static void *sum_tree(void *depth)
{
    if (!depth)
        return AS_POINTER(1);
    co_task *left = spawn(sum_tree, AS_POINTER(AS_NUMBER(depth) - 1));
    co_task *right = spawn(sum_tree, AS_POINTER(AS_NUMBER(depth) - 1));
    return AS_POINTER(join(left) + join(right));
}

TEST_EVERYWHERE(tasks, a_tree_of_joins_adds_up)
{
    CHECK_EQUAL(sum_tree(AS_POINTER(9)), 512);
}

TEST_EVERYWHERE(tasks, a_join_that_times_out_keeps_the_handle)
{
    co_task *sleeper = spawn(sleep_for, AS_POINTER(CO_SEC(3600)));
    CHECK_EQUAL(co_join(sleeper, NULL, CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(co_join(sleeper, NULL, (co_deadline){-5}), -ETIMEDOUT);
    CHECK_EQUAL(co_join(sleeper, NULL, co_after(CO_MS(1))), -ETIMEDOUT);
    /* A waiter that was left behind would let the sleeper's end cut this sleep short. */
    int64_t before = co_now();
    co_cancel(sleeper);
    CHECK(!co_sleep(CO_MS(5)) && co_now() - before >= CO_MS(5));
    CHECK_EQUAL(join(sleeper), -ECANCELED);
}

static void *join_other(void *task)
{
    return AS_POINTER(join(task));
}

TEST_EVERYWHERE(tasks, each_holder_of_a_handle_may_join)
{
    co_task *sleeper = spawn(sleep_for, AS_POINTER(CO_SEC(3600)));
    co_task *first = spawn(join_other, co_task_retain(sleeper));
    co_task *second = spawn(join_other, co_task_retain(sleeper));
    await_parked(first);
    await_parked(second);
    co_cancel(sleeper);
    co_detach(sleeper);
    CHECK_EQUAL(join(first) + join(second), -2 * ECANCELED);
}

TEST_EVERYWHERE(tasks, bad_arguments_are_refused)
{
    co_task *task = NULL;
    CHECK_EQUAL(co_go(NULL, NULL), -EINVAL);
    CHECK_EQUAL(co_spawn(&task, &(co_attr){.stack_size = SIZE_MAX}, identity, NULL), -EINVAL);
    CHECK_EQUAL(co_spawn(&task, &(co_attr){.worker = CO_WORKER(99)}, identity, NULL), -EINVAL);
    CHECK_EQUAL(co_spawn(&task, &(co_attr){.reserved = {1}}, identity, NULL), -EINVAL);
    co_attr too_deep = {.shared_stack = true, .stack_size = 64 << 20};
    CHECK_EQUAL(co_spawn(&task, &too_deep, identity, NULL), -EINVAL);
    CHECK(!task);
    CHECK_EQUAL(co_join(NULL, NULL, CO_FOREVER), -EINVAL);
    CHECK_EQUAL(join(spawn_with(&(co_attr){.stack_size = 1}, identity, AS_POINTER(3))), 3);
}

TEST_IN_TASKS(tasks, a_task_can_wait_neither_for_itself_nor_for_the_runtime)
{
    CHECK_EQUAL(co_join(co_self(), NULL, CO_FOREVER), -EDEADLK);
    CHECK_EQUAL(co_stop(CO_FOREVER), -EDEADLK);
}

TEST_EVERYWHERE(tasks, names_are_copied_and_ids_differ)
{
    char name[] = "first";
    co_task *named = spawn_with(&(co_attr){.name = name}, identity, NULL);
    co_task *plain = spawn(identity, NULL);
    name[0] = 'x';
    CHECK(!strcmp(co_task_name(named), "first") && !strcmp(co_task_name(plain), ""));
    CHECK(co_task_id(named) && co_task_id(plain) && co_task_id(named) != co_task_id(plain));
    join(named);
    join(plain);
}

static int runs;

static void *count_run(void *arg)
{
    runs++;
    return arg;
}

TEST_ON_ONE_WORKER(tasks, a_spawn_never_switches_and_a_yield_goes_to_the_back)
{
    for (int round = 1; round <= 200; round++) {
        for (int i = 0; i < 10; i++)
            CHECK_EQUAL(co_go(count_run, NULL), 0);
        CHECK_EQUAL(runs, 10 * (round - 1));
        co_gosched();
        CHECK_EQUAL(runs, 10 * round);
    }
}

static void *report_worker(void *unused)
{
    (void)unused;
    int index = co_worker_index();
    for (int i = 0; i < 5; i++) {
        co_sleep(CO_US(10));
        co_gosched();
        CHECK_EQUAL(co_worker_index(), index);
    }
    return AS_POINTER(index);
}

TEST_EVERYWHERE(tasks, a_task_stays_on_its_chosen_worker)
{
    for (int i = 0; i < co_worker_count(); i++)
        CHECK_EQUAL(join(spawn_with(&(co_attr){.worker = CO_WORKER(i)}, report_worker, NULL)), i);
}

TEST_EVERYWHERE(tasks, sleeps_are_never_short)
{
    for (int64_t ns = 1; ns < CO_MS(3); ns *= 7) {
        int64_t before = co_now();
        CHECK_EQUAL(co_sleep(ns), 0);
        CHECK(co_now() - before >= ns);
    }
    CHECK_EQUAL(co_sleep(INT64_MIN), 0);
    CHECK_EQUAL(co_after(INT64_MAX).ns, CO_FOREVER.ns);
}

enum { SLEEPERS = 500 };

static int64_t first_deadline, last_woken;

static void *wake_in_order(void *offset)
{
    int64_t deadline = first_deadline + AS_NUMBER(offset);
    bool in_time = co_now() + CO_MS(20) < deadline;
    CHECK_EQUAL(co_sleep_until((co_deadline){deadline}), 0);
    if (in_time) {
        CHECK(deadline >= last_woken);
        last_woken = deadline;
    }
    return NULL;
}

TEST_ON_ONE_WORKER(tasks, timers_fire_in_order_around_withdrawn_ones)
{
    static co_task *kept[SLEEPERS];
    static co_task *withdrawn[SLEEPERS];
    first_deadline = co_now() + CO_MS(150);
    for (int i = 0; i < SLEEPERS; i++) {
        kept[i] = spawn(wake_in_order, AS_POINTER(CO_US(i * 7919 % SLEEPERS)));
        withdrawn[i] = spawn(sleep_for, AS_POINTER(CO_SEC(100 + i * 31 % SLEEPERS)));
    }
    co_gosched();
    for (int i = 0; i < SLEEPERS; i++)
        co_cancel(withdrawn[i]);
    for (int i = 0; i < SLEEPERS; i++)
        CHECK_EQUAL(join(kept[i]) + join(withdrawn[i]), -ECANCELED);
    co_stats stats;
    CHECK_EQUAL(co_stats_read(CO_ALL_WORKERS, &stats), 0);
    CHECK_EQUAL(stats.timers, 0);
}

static co_chan *requests;

/* A woken task runs next on its waker's worker, so each request is pulled over to this one. */
static void *serve_requests(void *unused)
{
    while (co_chan_recv(requests, NULL, CO_FOREVER) == 0)
        co_gosched();
    return unused;
}

static void *keep_state_across_threads(void *mode)
{
    long thread = syscall(SYS_gettid);
    int moves = 0;
    CHECK_EQUAL(errno, 0);
    CHECK_EQUAL(fegetround(), FE_TOWARDZERO);
    fesetround((int)AS_NUMBER(mode));
    for (int round = 1; moves < 20; round++) {
        errno = round;
        CHECK_EQUAL(co_chan_send(requests, NULL, CO_FOREVER), 0);
        CHECK_EQUAL(errno, round);
        /* libc writes to the errno of the thread that we are on now. */
        CHECK_EQUAL(close(-1), -1);
        CHECK_EQUAL(errno, EBADF);
        CHECK_EQUAL(fegetround(), AS_NUMBER(mode));
        moves += syscall(SYS_gettid) != thread;
        thread = syscall(SYS_gettid);
    }
    return NULL;
}

Test(tasks, errno_and_rounding_follow_a_private_task_between_threads)
{
    start_runtime(2, CO_NO_SPARES);
    requests = co_chan_new(0, 0);
    for (int i = 0; i < 2; i++)
        co_detach(spawn_with(&(co_attr){.worker = CO_WORKER(i)}, serve_requests, NULL));
    fesetround(FE_TOWARDZERO);
    co_task *up = spawn(keep_state_across_threads, AS_POINTER(FE_UPWARD));
    co_task *down = spawn(keep_state_across_threads, AS_POINTER(FE_DOWNWARD));
    cr_assert_eq(join(up) + join(down), 0);
    stop_runtime();
    co_chan_release(requests);
}

static void *stay_put(void *pin)
{
    if (pin)
        co_pin_begin();
    long thread = syscall(SYS_gettid);
    volatile long bytes[300];
    for (int i = 0; i < 300; i++)
        bytes[i] = (long)co_task_id(co_self()) + i;
    for (int round = 0; round < 100; round++) {
        CHECK_EQUAL(co_chan_send(requests, NULL, CO_FOREVER), 0);
        CHECK_EQUAL(syscall(SYS_gettid), thread);
        for (int i = 0; i < 300; i++)
            CHECK_EQUAL(bytes[i], co_task_id(co_self()) + i);
    }
    if (pin)
        co_pin_end();
    return NULL;
}

TEST_EVERYWHERE(tasks, shared_and_pinned_tasks_keep_their_thread_and_their_bytes)
{
    requests = co_chan_new(0, 0);
    co_task *servers[8];
    int workers = co_worker_count();
    for (int i = 0; i < workers; i++)
        servers[i] = spawn_with(&(co_attr){.worker = CO_WORKER(i)}, serve_requests, NULL);
    co_task *tasks[12];
    for (int i = 0; i < 12; i++)
        tasks[i] = spawn_with(&(co_attr){.shared_stack = i % 3}, stay_put, AS_POINTER(!(i % 3)));
    for (int i = 0; i < 12; i++)
        join(tasks[i]);
    co_chan_close(requests);
    for (int i = 0; i < workers; i++)
        join(servers[i]);
    co_chan_release(requests);
}
