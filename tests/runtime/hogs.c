/* A task that holds its worker. Each hog lets go only once the work behind it has been done, so a
 * missing rescue is a hang. */
#include "support.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int served;
static int fds[2], release_pipe[2];
static co_chan *chan;

static void spin_until(int count)
{
    while (served < count)
        continue;
}

static void *serve(void *unused)
{
    served++;
    return unused;
}

static void *serve_after_yield(void *unused)
{
    while (!served)
        co_gosched();
    return serve(unused);
}

static void *serve_after_message(void *unused)
{
    CHECK_EQUAL(co_chan_recv(chan, NULL, CO_FOREVER), 0);
    return serve(unused);
}

static void *serve_after_timers(void *unused)
{
    while (!served)
        CHECK_EQUAL(co_sleep(CO_MS(15)), 0);
    return serve(unused);
}

static void *serve_after_input(void *unused)
{
    char byte;
    for (int i = 0; i < 3; i++) {
        CHECK_EQUAL(co_read(fds[0], &byte, 1, CO_FOREVER), 1);
        served++;
    }
    return unused;
}

static void *hog_all_kinds_of_work(void *unused)
{
    co_task *tasks[] = {spawn(serve_after_message, NULL), spawn(serve_after_timers, NULL),
                        spawn(serve_after_input, NULL), spawn(serve_after_yield, NULL)};
    for (int i = 0; i < 3; i++)
        await_parked(tasks[i]);
    CHECK_EQUAL(co_go(serve, NULL), 0);
    CHECK_EQUAL(co_chan_send(chan, NULL, CO_FOREVER), 0);
    for (int i = 0; i < 3; i++) {
        spin_until(4 + i);
        CHECK_EQUAL(syscall(SYS_write, fds[1], "x", 1), 1);
    }
    spin_until(7);
    for (int i = 0; i < 4; i++)
        join(tasks[i]);
    return unused;
}

static void hog_with(int workers, int spares)
{
    served = 0;
    start_runtime(workers, spares);
    chan = co_chan_new(0, 0);
    unix_pair(fds);
    join(spawn_with(&(co_attr){.worker = CO_WORKER(0)}, hog_all_kinds_of_work, NULL));
    cr_assert_eq(served, 7);
    stop_runtime();
    co_chan_release(chan);
}

Test(hogs, a_spare_serves_the_tasks_timers_and_descriptors_of_the_only_worker)
{
    hog_with(1, 1);
}

Test(hogs, another_worker_serves_them_without_spares)
{
    hog_with(2, CO_NO_SPARES);
    hog_with(8, CO_NO_SPARES);
}

/* With nothing else to run no spare is hired, so only the monitor can fire the timer. */
static void *hog_over_timer(void *unused)
{
    co_task *sleeper = spawn(serve_after_timers, NULL);
    await_parked(sleeper);
    served = 1;
    spin_until(2);
    join(sleeper);
    return unused;
}

Test(hogs, a_timer_alone_gets_a_spare)
{
    start_runtime(1, 1);
    join(spawn_with(&(co_attr){.worker = CO_WORKER(0)}, hog_over_timer, NULL));
    stop_runtime();
}

static void *block_in_the_kernel(void *unused)
{
    char byte;
    served++;
    CHECK_EQUAL(syscall(SYS_read, release_pipe[0], &byte, 1), 1);
    return unused;
}

static void await_served(int count)
{
    while (served < count)
        co_sleep(CO_MS(1));
}

static void await_threads(int count)
{
    while (count_entries("/proc/self/task") != count)
        co_sleep(CO_MS(5));
}

Test(hogs, spares_are_capped_and_retire_and_come_back)
{
    start_runtime(1, 3);
    int threads = count_entries("/proc/self/task");
    cr_assert_eq(pipe(release_pipe), 0);
    for (int round = 0; round < 2; round++) {
        served = 0;
        co_task *tasks[6];
        for (int i = 0; i < 6; i++)
            tasks[i] = spawn(block_in_the_kernel, NULL);
        await_served(4);
        co_sleep(CO_MS(30));
        cr_assert_eq(served, 4);
        cr_assert_eq(count_entries("/proc/self/task"), threads + 3);
        cr_assert_eq(write(release_pipe[1], "123456", 6), 6);
        for (int i = 0; i < 6; i++)
            join(tasks[i]);
        await_threads(threads);
    }
    co_stats stats;
    cr_assert(!co_stats_read(CO_ALL_WORKERS, &stats) && stats.hogs >= 8);
}

static void *wait_pinned(void *unused)
{
    co_pin_begin();
    long thread = syscall(SYS_gettid);
    CHECK(co_worker_index() >= co_worker_count());
    serve_after_message(NULL);
    CHECK_EQUAL(syscall(SYS_gettid), thread);
    co_pin_end();
    return unused;
}

static void *sleep_long(void *unused)
{
    (void)unused;
    return AS_POINTER(co_sleep(CO_MS(600)));
}

Test(hogs, a_spare_stays_for_a_pinned_task_and_hands_its_timers_on)
{
    start_runtime(1, 1);
    int threads = count_entries("/proc/self/task");
    chan = co_chan_new(0, 0);
    cr_assert_eq(pipe(release_pipe), 0);
    co_task *hog = spawn_with(&(co_attr){.worker = CO_WORKER(0)}, block_in_the_kernel, NULL);
    await_served(1);
    co_task *behind = spawn_with(&(co_attr){.worker = CO_WORKER(0)}, serve, NULL);
    co_task *pinned = spawn(wait_pinned, NULL);
    await_parked(pinned);
    co_task *sleeper = spawn(sleep_long, NULL);
    await_parked(sleeper);
    cr_assert_eq(co_join(behind, NULL, CO_NOWAIT), -ETIMEDOUT);
    cr_assert_eq(write(release_pipe[1], "x", 1), 1);
    cr_assert_eq(join(hog) + join(behind), 0);
    co_sleep(CO_MS(250));
    cr_assert_eq(count_entries("/proc/self/task"), threads + 1);
    cr_assert_eq(co_chan_send(chan, NULL, CO_FOREVER), 0);
    join(pinned);
    await_threads(threads);
    cr_assert_eq(join(sleeper), 0);
}

static void *serve_after_group(void *group)
{
    CHECK_EQUAL(co_waitgroup_wait(group, CO_FOREVER), 0);
    return serve(NULL);
}

static void *queue_behind_pinned_tasks(void *unused)
{
    static co_waitgroup groups[3];
    for (int i = 0; i < 3; i++) {
        co_waitgroup_add(&groups[i], 1);
        co_task *waiter = spawn(serve_after_group, &groups[i]);
        await_parked(waiter);
        co_detach(waiter);
    }
    co_task *pinned[3];
    for (int i = 0; i < 3; i++) {
        pinned[i] = spawn_with(&(co_attr){.worker = CO_WORKER(0)}, serve, NULL);
        co_waitgroup_done(&groups[i]);
        spin_until(i + 1);
    }
    CHECK_EQUAL(served, 3);
    for (int i = 0; i < 3; i++)
        join(pinned[i]);
    return unused;
}

Test(hogs, each_rescue_reaches_past_the_pinned_tasks_that_the_last_one_left)
{
    start_runtime(1, 1);
    join(spawn_with(&(co_attr){.worker = CO_WORKER(0)}, queue_behind_pinned_tasks, NULL));
    cr_assert_eq(served, 6);
}

static void *queue_thousands_among_pinned_tasks(void *unused)
{
    enum { TASKS = 9000 };
    for (int i = 0; i < TASKS; i++) {
        co_attr attr = {.stack_size = 16 << 10, .worker = i % 3 ? 0 : CO_WORKER(0)};
        CHECK_EQUAL(co_spawn(NULL, &attr, serve_after_yield, NULL), 0);
    }
    for (co_stats stats = {.starting = 1}; stats.starting; co_gosched())
        CHECK_EQUAL(co_stats_read(CO_ALL_WORKERS, &stats), 0);
    served = 1;
    spin_until(1 + TASKS / 3 * 2);
    return unused;
}

Test(hogs, a_long_queue_is_rescued_in_parts)
{
    start_runtime(1, 1);
    join(spawn_with(&(co_attr){.worker = CO_WORKER(0)}, queue_thousands_among_pinned_tasks, NULL));
    cr_assert_eq(co_drain(CO_FOREVER), 0);
    cr_assert_eq(served, 9001);
}

static void *spin_until_counted(void *unused)
{
    for (co_stats stats = {0}; !stats.hogs;)
        co_stats_read(CO_ALL_WORKERS, &stats);
    CHECK_EQUAL(co_go(serve, NULL), 0);
    spin_until(1);
    return unused;
}

static void hog_by_name(void)
{
    setenv("COGO_REPORT_HOGS", " Yes", 1);
    start_runtime(1, 1);
    join(spawn_with(&(co_attr){.name = "greedy"}, spin_until_counted, NULL));
    stop_runtime();
}

Test(hogs, are_reported_by_name)
{
    cr_assert(strstr(run_in_child(hog_by_name, 0), "\"greedy\" (id 1) hogs or blocks worker 0\n"));
}

TEST_ON_ONE_WORKER(hogs, a_checkpoint_yields_in_the_end_but_not_each_time)
{
    co_task *other = spawn(serve_after_yield, NULL);
    served = 1;
    int64_t began = co_now();
    while (served < 2)
        CHECK_EQUAL(co_checkpoint(), 0);
    CHECK(co_now() - began >= CO_MS(1));
    join(other);
}

static _Atomic(pthread_t) signalled_thread;

static void *await_own_signal(void *unused)
{
    int number;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    co_pin_begin();
    CHECK_EQUAL(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
    signalled_thread = pthread_self();
    CHECK(!sigwait(&set, &number) && number == SIGUSR1);
    co_pin_end();
    return serve(unused);
}

/* Once the rescue has served a task, the monitor has looked at this worker's descriptors too. */
static void *hog_over_signal(void *unused)
{
    co_task *waiter = spawn_with(&(co_attr){.worker = CO_WORKER(0)}, await_own_signal, NULL);
    await_parked(waiter);
    CHECK_EQUAL(pthread_kill(signalled_thread, SIGUSR1), 0);
    for (int i = 1; i <= 3; i++) {
        CHECK_EQUAL(co_go(serve, NULL), 0);
        spin_until(i);
    }
    join(waiter);
    return unused;
}

static void *hog_while_spare_awaits_signal(void *unused)
{
    co_task *waiter = spawn(await_own_signal, NULL);
    while (!signalled_thread)
        continue;
    await_parked(waiter);
    CHECK_EQUAL(pthread_kill(signalled_thread, SIGUSR1), 0);
    join(waiter);
    return unused;
}

Test(hogs, a_signal_for_the_stuck_thread_is_not_lost)
{
    start_runtime(1, 4);
    join(spawn_with(&(co_attr){.worker = CO_WORKER(0)}, hog_over_signal, NULL));
    stop_runtime();
}

Test(hogs, nor_is_one_for_a_spare)
{
    start_runtime(1, 4);
    join(spawn(hog_while_spare_awaits_signal, NULL));
    stop_runtime();
}
