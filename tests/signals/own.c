/* co_attr.own_signals in a program that also has ordinary tasks. The tests of cogo-run hold the
 * same machinery to what threads do. */
#include "common.h"

#include <sys/wait.h>

static const co_attr own_signals = {.own_signals = true};
static int ends[2];
static _Atomic pthread_t reader;
static _Atomic(co_task *) handled_in;
static _Atomic int runs;

static void note_task(int number)
{
    (void)number;
    handled_in = co_self();
    runs++;
}

static void *read_one(void *unused)
{
    (void)unused;
    char byte;
    reader = pthread_self();
    change_mask(SIG_UNBLOCK, SIGUSR1);
    return AS_POINTER(read(ends[0], &byte, 1) < 0 ? errno : 0);
}

static void interrupt_a_read(void)
{
    CHECK(!pipe(ends));
    for (int i = 0; i < 4; i++) {
        bool restarts = i & 1;
        runs = 0;
        handle(SIGUSR1, note_task, restarts ? SA_RESTART : 0);
        co_task *task = spawn_with(&own_signals, read_one, NULL);
        await_parked(task);
        CHECK(!(i & 2 ? pthread_kill(reader, SIGUSR1) : kill(getpid(), SIGUSR1)));
        while (!runs)
            co_sleep(CO_US(100));
        CHECK(handled_in == task && (!restarts || write(ends[1], "x", 1) == 1));
        CHECK_EQUAL(join(task), restarts ? 0 : EINTR);
    }
}

SIGNAL_TEST(own, a_signal_that_workers_admit_interrupts_or_restarts, false)
{
    interrupt_a_read();
}

SIGNAL_TEST(own, a_signal_that_workers_block_interrupts_or_restarts, true)
{
    interrupt_a_read();
}

static void *receive(void *chan)
{
    int item;
    reader = pthread_self();
    CHECK(is_blocked(SIGUSR1));
    change_mask(SIG_UNBLOCK, SIGUSR1);
    CHECK(!co_chan_recv(chan, &item, CO_FOREVER) && handled_in == co_self());
    return NULL;
}

SIGNAL_TEST(own, a_handler_waits_for_the_end_of_a_native_wait, false)
{
    runs = 0;
    handle(SIGUSR1, note_task, 0);
    co_chan *chan = co_chan_new(sizeof(int), 0);
    co_task *task = spawn_with(&own_signals, receive, chan);
    await_parked(task);
    CHECK(!pthread_kill(reader, SIGUSR1) && !co_sleep(CO_MS(2)) && !runs);
    CHECK(!co_chan_send(chan, &(int){1}, CO_FOREVER));
    join(task);
    co_chan_release(chan);
}

Test(own, they_need_a_private_stack)
{
    CHECK_EQUAL(
        co_spawn(NULL, &(co_attr){.own_signals = true, .shared_stack = true}, read_one, NULL),
        -EINVAL);
    CHECK_EQUAL(co_spawn(NULL, &(co_attr){.own_signals = true, .stackless = true}, read_one, NULL),
                -EINVAL);
}

static void *take_one(void *unused)
{
    sigset_t set = only(SIGRTMIN);
    CHECK_EQUAL(sigwaitinfo(&set, NULL), SIGRTMIN);
    return unused;
}

static void each_takes_one_of_a_burst(void)
{
    co_task *tasks[4];
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 4; i++)
            await_parked(tasks[i] = spawn_with(&own_signals, take_one, NULL));
        for (int i = 0; i < 4; i++)
            CHECK(!sigqueue(getpid(), SIGRTMIN, (union sigval){0}));
        for (int i = 0; i < 4; i++)
            join(tasks[i]);
    }
}

Test(own, a_waiter_that_has_been_given_a_signal_gets_no_second_one)
{
    change_mask(SIG_BLOCK, SIGRTMIN);
    with_each_runtime(each_takes_one_of_a_burst, true);
}

static void *wait_for_children(void *unused)
{
    change_mask(SIG_UNBLOCK, SIGCHLD);
    for (int i = 0; i < 20; i++) {
        siginfo_t info;
        pid_t child = fork();
        if (!child)
            _exit(usleep(1000));
        CHECK(i % 2 ? waitpid(child, NULL, 0) == child
                    : !waitid(P_PID, (id_t)child, &info, WEXITED) && info.si_pid == child);
        /* Or this child's signal could end the wait for the next. */
        while (runs <= i)
            usleep(100);
    }
    return unused;
}

static void a_child_comes_before_its_signal(void)
{
    runs = 0;
    join(spawn_with(&own_signals, wait_for_children, NULL));
}

Test(own, a_childs_own_signal_does_not_fail_the_wait_for_it)
{
    change_mask(SIG_BLOCK, SIGCHLD);
    handle(SIGCHLD, note_task, 0);
    with_each_runtime(a_child_comes_before_its_signal, true);
}

static void *sleep_on_cpu_time(void *unused)
{
    struct timespec left = {0};
    reader = pthread_self();
    change_mask(SIG_UNBLOCK, SIGUSR1);
    CHECK_EQUAL(clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &(struct timespec){1000, 0}, &left),
                EINTR);
    CHECK(left.tv_sec > 0 && left.tv_sec <= 1000);
    return unused;
}

SIGNAL_TEST(own, a_sleep_on_cpu_time_reports_what_was_left, true)
{
    handle(SIGUSR1, note_task, 0);
    co_task *task = spawn_with(&own_signals, sleep_on_cpu_time, NULL);
    await_parked(task);
    CHECK(!pthread_kill(reader, SIGUSR1));
    join(task);
}
