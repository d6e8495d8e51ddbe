/* Waiting for signals, and calls inside their handlers. */
#include "../harness.h"

#include <setjmp.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/select.h>

static int fd[2];
static atomic_int handled;

static void count(int number)
{
    handled++;
}

static void queue_signal(void *unused)
{
    CHECK(sigqueue(getpid(), BLOCKED_SIGNAL, (union sigval){.sival_int = 42}) == 0);
}

SCENARIO(the_sigwait_family_waits)
{
    sigset_t set = only_signal(BLOCKED_SIGNAL);
    for (int way = 0, number; way < 3; way++) {
        siginfo_t info = {0};
        task *sender = soon(queue_signal, NULL);
        if (way == 0)
            CHECK(sigwait(&set, &number) == 0);
        else
            number = way == 1 ? sigwaitinfo(&set, &info)
                              : sigtimedwait(&set, &info, &(struct timespec){99, 0});
        CHECK(number == BLOCKED_SIGNAL && (way == 0 || info.si_value.sival_int == 42));
        join(sender);
    }
}

static void time_out_waiting_for_a_signal(void *unused)
{
    sigset_t set = only_signal(BLOCKED_SIGNAL);
    double start = now_ms();
    CHECK_FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, 10000000}), EAGAIN);
    CHECK(now_ms() - start >= 10);
    CHECK_FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, -1}), EINVAL);
}

SCENARIO(sigtimedwait_times_out)
{
    repeat_until_another_runs(time_out_waiting_for_a_signal, NULL);
}

static pthread_t waiting_thread;

static void signal_waiting_thread(void *number)
{
    CHECK(pthread_kill(waiting_thread, AS_INT(number)) == 0);
}

SCENARIO(sigwait_takes_a_signal_sent_to_its_thread)
{
    int number;
    sigset_t set = only_signal(SIGUSR1);
    CHECK(pthread_sigmask(SIG_BLOCK, &set, NULL) == 0);
    waiting_thread = pthread_self();
    task *sender = soon(signal_waiting_thread, AS_ARG(SIGUSR1));
    CHECK(sigwait(&set, &number) == 0 && number == SIGUSR1);
    join(sender);
}

SCENARIO(a_signal_that_the_calls_mask_admits_ends_the_wait)
{
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
    CHECK(signal(BLOCKED_SIGNAL, count) != SIG_ERR);
    for (int way = 0; way < 4; way++) {
        task *sender = soon(queue_signal, NULL);
        CHECK(way != 0 || ppoll(NULL, 0, NULL, &none) == -1);
        CHECK(way != 1 || pselect(0, NULL, NULL, NULL, NULL, &none) == -1);
        CHECK(way != 2 || epoll_pwait(epoll_create1(0), &event, 1, -1, &none) == -1);
        CHECK(way != 3 || sigsuspend(&none) == -1);
        CHECK(errno == EINTR && handled == way + 1);
        join(sender);
    }
}

static atomic_bool resumed;

static void signal_until_resumed(void *unused)
{
    for (; !resumed; nap())
        signal_waiting_thread(AS_ARG(SIGUSR1));
}

static void pause_once(void *unused)
{
    CHECK_FAILS(pause(), EINTR);
    CHECK(handled > 0);
    resumed = true;
}

SCENARIO(pause_ends_after_a_handler)
{
    CHECK(signal(SIGUSR1, count) != SIG_ERR);
    waiting_thread = pthread_self();
    task *sender = soon(signal_until_resumed, NULL);
    pause_once(NULL);
    join(sender);
}

static void count_with_info(int number, siginfo_t *info, void *context)
{
    handled += info->si_signo == number && context;
}

SCENARIO(a_program_reads_back_its_own_handlers)
{
    struct sigaction action = {.sa_sigaction = count_with_info, .sa_flags = SA_SIGINFO}, old;
    CHECK(signal(SIGUSR1, count) == SIG_DFL && signal(SIGUSR1, count) == count);
    CHECK(sigaction(SIGUSR1, &action, &old) == 0 && old.sa_handler == count);
    CHECK((old.sa_flags & (SA_SIGINFO | SA_RESTART)) == SA_RESTART || is_sanitized());
    CHECK(raise(SIGUSR1) == 0 && handled == 1);
    CHECK(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_sigaction == count_with_info);
    CHECK(old.sa_flags & SA_SIGINFO);
    CHECK(sysv_signal(SIGUSR1, count) != SIG_ERR && raise(SIGUSR1) == 0 && handled == 2);
    CHECK(signal(SIGUSR1, SIG_IGN) == SIG_DFL);
    CHECK_FAILS(sigaction(SIGKILL, &action, NULL), EINVAL);
    CHECK_FAILS(sigaction(1000, &action, NULL), EINVAL);
}

static _Thread_local volatile bool inside_handler;

static void wait_in_handler(int number)
{
    inside_handler = true;
    poll(NULL, 0, 40);
    handled += write(fd[1], "x", 1) == 1;
    inside_handler = false;
}

static void expect_no_handler_below(void *unused)
{
    CHECK(!inside_handler);
}

SCENARIO(no_task_runs_inside_a_handler)
{
    unix_pair(fd);
    CHECK(signal(SIGUSR1, wait_in_handler) != SIG_ERR);
    task *bystander = soon(expect_no_handler_below, NULL);
    CHECK(raise(SIGUSR1) == 0 && handled == 1);
    expect_x(AS_ARG(fd[0]));
    join(bystander);
    wait_once(fd);
}

static sigjmp_buf escape;

static void jump_out(int number)
{
    siglongjmp(escape, 1);
}

__attribute__((noinline)) static void wait_once_far_down(void)
{
    volatile char untouched[32768];
    untouched[0] = 1;
    wait_once(fd);
    CHECK(untouched[0]);
}

SCENARIO(calls_wait_again_after_a_jump_out_of_a_handler)
{
    unix_pair(fd);
    CHECK(signal(SIGUSR1, jump_out) != SIG_ERR);
    if (sigsetjmp(escape, 1) == 0)
        CHECK(raise(SIGUSR1) != 0);
    wait_once_far_down();
    wait_once(fd);
}

static void signal_then_send(void *to)
{
    signal_waiting_thread(AS_ARG(SIGUSR1));
    nap();
    send_x(to);
}

SCENARIO(a_restarting_handler_does_not_end_a_read)
{
    skip_under_thread_sanitizer();
    unix_pair(fd);
    CHECK(signal(SIGUSR1, count) != SIG_ERR);
    waiting_thread = pthread_self();
    task *sender = soon(signal_then_send, AS_ARG(fd[1]));
    expect_x(AS_ARG(fd[0]));
    join(sender);
}
