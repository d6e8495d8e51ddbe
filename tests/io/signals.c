/* Subscriptions to signals. */
#include "ends.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

static co_signals *subscription(int first, int second)
{
    co_signals *signals;
    CHECK_EQUAL(co_signals_open(&signals, (int[]){first, second}, 2), 0);
    return signals;
}

static void *await_signal(void *signals)
{
    return AS_POINTER(co_signals_wait(signals, IN_TIME));
}

static void *raise_here(void *number)
{
    return AS_POINTER(raise((int)AS_NUMBER(number)));
}

TEST_EVERYWHERE(signals, arrive_whichever_thread_gets_them)
{
    co_signals *signals = subscription(SIGTERM, SIGUSR1);
    errno = EDOM;
    CHECK_EQUAL(co_signals_wait(signals, SOON), -ETIMEDOUT);
    CHECK_EQUAL(cancel_and_join(parked(await_signal, AS_NUMBER(signals))), -ECANCELED);
    for (int worker = -1; worker < co_worker_count(); worker++) {
        co_task *waiter = parked(await_signal, AS_NUMBER(signals));
        if (worker < 0)
            kill(getpid(), SIGTERM);
        else
            join(spawn_with(&(co_attr){.worker = CO_WORKER(worker)}, raise_here,
                            AS_POINTER(SIGTERM)));
        CHECK_EQUAL(join(waiter), SIGTERM);
    }
    co_detach(spawn(raise_here, AS_POINTER(SIGUSR1)));
    CHECK_EQUAL(co_signals_wait(signals, IN_TIME), SIGUSR1);
    CHECK_EQUAL(co_signals_wait(signals, CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(errno, EDOM);
    co_signals_close(signals);
}

static void await_blocked_signal(void)
{
    int highest = EMULATED ? SIGRTMAX - 2 : SIGRTMAX; /* qemu cannot send the last two */
    co_signals *first = subscription(SIGTERM, highest);
    co_signals *second = subscription(highest, highest);
    co_task *waiter = parked(await_signal, AS_NUMBER(first));
    kill(getpid(), highest);
    CHECK_EQUAL(join(waiter), highest);
    CHECK_EQUAL(co_signals_wait(second, IN_TIME), highest);
    co_signals_close(first);
    co_signals_close(second);
}

static void block_everywhere(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    run_everywhere(await_blocked_signal);
}

Test(signals, arrive_though_every_thread_blocks_them)
{
    run_in_child(block_everywhere, 0);
}

TEST_EVERYWHERE(signals, are_kept_merged_shared_out_and_take_turns)
{
    co_signals *signals = subscription(SIGHUP, SIGTERM);
    co_signals *other = subscription(SIGHUP, SIGINT);
    CHECK(!raise(SIGHUP) && !raise(SIGHUP) && !raise(SIGTERM));
    CHECK_EQUAL(co_signals_wait(signals, CO_NOWAIT), SIGHUP);
    CHECK_EQUAL(co_wait_ready(co_signals_fd(signals), POLLIN, CO_NOWAIT), POLLIN);
    CHECK_EQUAL(raise(SIGHUP), 0);
    CHECK_EQUAL(co_signals_wait(signals, CO_NOWAIT), SIGTERM);
    CHECK_EQUAL(co_signals_wait(signals, CO_NOWAIT), SIGHUP);
    CHECK_EQUAL(co_wait_ready(co_signals_fd(signals), POLLIN, CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(co_signals_wait(other, CO_NOWAIT), SIGHUP);
    CHECK_EQUAL(co_signals_wait(other, CO_NOWAIT), -ETIMEDOUT);
    co_signals_close(other);

    co_task *first = parked(await_signal, AS_NUMBER(signals));
    co_task *second = parked(await_signal, AS_NUMBER(signals));
    CHECK(!raise(SIGHUP) && !raise(SIGTERM));
    CHECK_EQUAL(join(first) + join(second), SIGHUP + SIGTERM);
    co_signals_close(signals);
}

static volatile sig_atomic_t handled;

static void count_signal(int number)
{
    handled += number == SIGUSR1;
}

Test(signals, get_their_earlier_action_back)
{
    int descriptors = count_entries("/proc/self/fd");
    signal(SIGUSR1, count_signal);
    co_signals *first = subscription(SIGUSR1, SIGUSR2);
    co_signals *second = subscription(SIGUSR1, SIGUSR2);
    co_signals_close(first);
    CHECK(!raise(SIGUSR1) && !handled);
    signal(SIGUSR2, SIG_IGN);
    co_signals_close(second);
    CHECK(!raise(SIGUSR1) && handled == 1);
    CHECK(signal(SIGUSR2, SIG_DFL) == SIG_IGN);
    CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors);

    const int refused[] = {0, -1, SIGKILL, SIGSTOP, SIGSEGV, SIGRTMIN - 1, SIGRTMAX + 1};
    for (int i = 0; i < 7; i++)
        CHECK_EQUAL(co_signals_open(&first, (int[]){SIGUSR1, refused[i]}, 2), -EINVAL);
    CHECK_EQUAL(co_signals_open(&first, refused, 0), -EINVAL);
    CHECK(!raise(SIGUSR1) && handled == 2);
}

static co_signals *inherited;

static void subscribe_anew_and_die(void)
{
    CHECK_EQUAL(co_signals_wait(inherited, CO_NOWAIT), -EINVAL);
    co_signals *own = subscription(SIGUSR1, SIGUSR1);
    co_signals_close(inherited);
    CHECK(!raise(SIGUSR1) && co_signals_wait(own, CO_NOWAIT) == SIGUSR1);
    raise(SIGTERM);
}

Test(signals, are_not_caught_in_a_child)
{
    signal(SIGTERM, SIG_DFL);
    inherited = subscription(SIGTERM, SIGUSR1);
    run_in_child(subscribe_anew_and_die, SIGTERM);
    /* _Fork runs no fork handlers. */
    pid_t child = _Fork();
    if (!child)
        _exit(kill(getpid(), SIGTERM));
    int status;
    CHECK(!co_child_wait(child, &status, IN_TIME) && WTERMSIG(status) == SIGTERM);
    CHECK_EQUAL(co_signals_wait(inherited, CO_NOWAIT), -ETIMEDOUT);
}
