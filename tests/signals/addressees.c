/* A signal that is meant for one ordinary task reaches that task, and no other. */
#include "common.h"

#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

static _Atomic pthread_t addressee;
static _Atomic int runs;
static int ends[2];

static void count_run(int number)
{
    (void)number;
    runs++;
}

static int take_now(int number)
{
    sigset_t set = only(number);
    return sigtimedwait(&set, NULL, &(struct timespec){0});
}

static void *admit_and_wait(void *suspends)
{
    sigset_t none = only(SIGUSR2);
    change_mask(SIG_UNBLOCK, SIGUSR1);
    addressee = pthread_self();
    CHECK((suspends ? sigsuspend(&none) : pause()) == -1 && errno == EINTR);
    return NULL;
}

SIGNAL_TEST(addressees, a_handler_runs_for_a_parked_task_that_alone_admits_its_signal, true)
{
    runs = 0;
    handle(SIGUSR1, count_run, 0);
    for (int suspends = 0; suspends < 2; suspends++) {
        co_task *task = spawn(admit_and_wait, AS_POINTER(suspends));
        await_parked(task);
        CHECK(!pthread_kill(addressee, SIGUSR1));
        join(task);
        CHECK_EQUAL(runs, suspends + 1);
    }
}

static void *admit_and_keep_parking(void *unused)
{
    change_mask(SIG_UNBLOCK, SIGUSR1);
    addressee = pthread_self();
    while (!co_sleep(CO_US(1)))
        ;
    return unused;
}

SIGNAL_TEST(addressees, no_signal_is_left_behind_as_its_task_parks, true)
{
    runs = 0;
    addressee = 0;
    handle(SIGUSR1, count_run, 0);
    co_task *task = spawn(admit_and_keep_parking, NULL);
    while (!addressee)
        sched_yield();
    for (int i = 0; i < 500; i++) {
        CHECK(!pthread_kill(addressee, SIGUSR1));
        while (runs == i)
            sched_yield();
    }
    co_cancel(task);
    join(task);
}

static void *raise_and_take_later(void *way)
{
    int number = AS_NUMBER(way) % 2 ? SIGRTMIN : SIGUSR1;
    change_mask(SIG_BLOCK, number);
    for (int i = 0; i < 2; i++)
        CHECK(!(AS_NUMBER(way) % 4 < 2
                    ? raise(number)
                    : pthread_sigqueue(pthread_self(), number, (union sigval){0})));
    CHECK(!usleep(500) && !co_sleep(CO_US(500)));
    CHECK_EQUAL(take_now(number), number);
    CHECK_EQUAL(take_now(number), number == SIGRTMIN ? number : -1);
    CHECK_EQUAL(take_now(number), -1);
    return NULL;
}

static void raise_in_several_tasks(void)
{
    co_task *tasks[8];
    for (int i = 0; i < 8; i++)
        tasks[i] = spawn(raise_and_take_later, AS_POINTER(i));
    for (int i = 0; i < 8; i++)
        join(tasks[i]);
}

Test(addressees, a_task_keeps_the_blocked_signals_that_it_raises)
{
    with_each_runtime(raise_in_several_tasks, true);
    with_each_runtime(raise_in_several_tasks, false);
}

static void *raise_and_then_signal_the_process(void *unused)
{
    sigset_t set = only(SIGUSR1);
    struct signalfd_siginfo info;
    int fd = signalfd(-1, &set, 0);
    CHECK(!raise(SIGUSR1) && read(fd, &info, sizeof info) == sizeof info && !close(fd));
    CHECK(!kill(getpid(), SIGUSR1) && !co_sleep(CO_US(100)));
    return unused;
}

SIGNAL_TEST(addressees, a_task_that_has_raised_a_signal_leaves_the_processs_alone, true)
{
    join(spawn(raise_and_then_signal_the_process, NULL));
    CHECK_EQUAL(take_now(SIGUSR1), SIGUSR1);
}

static void *read_one(void *raises)
{
    char byte;
    addressee = pthread_self();
    CHECK(!raises || !raise(SIGUSR1));
    CHECK_EQUAL(read(ends[0], &byte, 1), 1);
    return NULL;
}

static void *find_none(void *unused)
{
    CHECK_EQUAL(take_now(SIGUSR1), -1);
    return unused;
}

SIGNAL_TEST(addressees, a_tasks_signals_end_with_it, true)
{
    CHECK(!pipe(ends));
    for (int raises = 0; raises < 2; raises++) {
        co_task *task = spawn(read_one, AS_POINTER(raises));
        await_parked(task);
        CHECK(raises || !pthread_kill(addressee, SIGUSR1));
        CHECK_EQUAL(write(ends[1], "x", 1), 1);
        join(task);
        join(spawn(find_none, NULL));
    }
}

static void *block_and_send(void *unused)
{
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(!pthread_kill(addressee, SIGUSR1));
    return unused;
}

SIGNAL_TEST(addressees, a_task_that_blocks_a_signal_does_not_take_anothers, false)
{
    runs = 0;
    handle(SIGUSR1, count_run, 0);
    CHECK(!pipe(ends));
    co_task *task = spawn(read_one, NULL);
    await_parked(task);
    join(spawn(block_and_send, NULL));
    while (!runs)
        sched_yield();
    CHECK_EQUAL(write(ends[1], "x", 1), 1);
    join(task);
}

static void reap_all(int number)
{
    (void)number;
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        ;
    errno = saved;
}

static void *run_commands(void *unused)
{
    change_mask(SIG_UNBLOCK, SIGCHLD);
    for (int i = 0; i < 5; i++)
        CHECK_EQUAL(system("exit 3"), W_EXITCODE(3, 0)); // NOLINT(cert-env33-c)
    return unused;
}

static void run_commands_in_a_task(void)
{
    join(spawn(run_commands, NULL));
}

Test(addressees, system_keeps_its_child_from_a_handler_that_reaps)
{
    change_mask(SIG_BLOCK, SIGCHLD);
    handle(SIGCHLD, reap_all, SA_RESTART);
    with_each_runtime(run_commands_in_a_task, true);
}
