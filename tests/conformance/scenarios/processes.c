/* Children: making them, and waiting for them. */
#include "../harness.h"

#include <sys/resource.h>
#include <sys/wait.h>

static int fd[2];

/* The child ends with status 7 once it has read a byte from fd[0]. */
static pid_t fork_reader(void)
{
    pid_t child = fork();
    if (child == 0) {
        char c;
        close(fd[1]);
        _exit(read(fd[0], &c, 1) == 1 ? 7 : 1);
    }
    CHECK(child > 0);
    return child;
}

static pid_t wait_by(int way, pid_t child, int *status)
{
    struct rusage usage;
    siginfo_t info;
    switch (way) {
    case 0:
        return waitpid(child, status, 0);
    case 1:
        return wait(status);
    case 2:
        return waitpid(0, status, 0);
    case 3:
        return wait3(status, 0, &usage);
    case 4:
        return wait4(child, status, WUNTRACED, &usage);
    default:
        CHECK(waitid(way == 5 ? P_PID : P_ALL, (id_t)child, &info, WEXITED) == 0);
        *status = W_EXITCODE(info.si_status, 0);
        return info.si_pid;
    }
}

SCENARIO(every_wait_waits_for_a_child_that_needs_a_task)
{
    unix_pair(fd);
    for (int way = 0, status; way < 7; way++) {
        pid_t child = fork_reader();
        CHECK(waitpid(child, &status, WNOHANG) == 0);
        task *sender = soon(send_x, AS_ARG(fd[1]));
        CHECK(wait_by(way, child, &status) == child && status == W_EXITCODE(7, 0));
        join(sender);
    }
    CHECK_FAILS(wait(NULL), ECHILD);
    CHECK_FAILS(waitpid(getppid(), NULL, 0), ECHILD);
}

static void stop_child(void *child)
{
    CHECK(kill(AS_INT(child), SIGSTOP) == 0);
}

SCENARIO(waitpid_reports_a_stop)
{
    int status;
    unix_pair(fd);
    pid_t child = fork_reader();
    task *stopper = soon(stop_child, AS_ARG(child));
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    join(stopper);
    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status));
}

SCENARIO(wait_gives_echild_when_children_reap_themselves)
{
    CHECK(signal(SIGCHLD, SIG_IGN) != SIG_ERR);
    unix_pair(fd);
    for (int any = 0; any < 2; any++) {
        pid_t child = fork_reader();
        task *sender = soon(send_x, AS_ARG(fd[1]));
        CHECK_FAILS(waitpid(any ? -1 : child, NULL, 0), ECHILD);
        join(sender);
    }
}

static void send_line(void *to)
{
    CHECK(write(AS_INT(to), "\n", 1) == 1);
}

SCENARIO(system_and_pclose_wait_for_a_command_that_needs_a_task)
{
    struct sigaction before, after;
    CHECK(pipe(fd) == 0 && dup2(fd[0], 0) == 0 && sigaction(SIGINT, NULL, &before) == 0);
    task *sender = soon(send_line, AS_ARG(fd[1]));
    CHECK(system("read line; exit 3") == W_EXITCODE(3, 0) && system(NULL) != 0);
    CHECK(sigaction(SIGINT, NULL, &after) == 0 && after.sa_handler == before.sa_handler);
    join(sender);
    sender = soon(send_line, AS_ARG(fd[1]));
    FILE *command = popen("read line; exit 4", "r");
    CHECK(command && pclose(command) == W_EXITCODE(4, 0));
    join(sender);
}

SCENARIO(a_command_starts_with_the_programs_signals)
{
    CHECK(signal(SIGINT, SIG_DFL) != SIG_ERR);
    CHECK(system("kill -TERM $$; exit 1") == SIGTERM);
    CHECK(system("kill -INT $PPID $$; exit 1") == SIGINT);
}

static void leave_if_in_child(void *parent)
{
    if (getpid() != AS_INT(parent))
        _exit(1);
}

SCENARIO(a_forked_child_runs_no_other_task_and_keeps_the_mask)
{
    task *bystander = soon(leave_if_in_child, AS_ARG(getpid()));
    pid_t child = fork();
    if (child == 0) {
        sigset_t mask;
        usleep(60000);
        sigprocmask(SIG_BLOCK, NULL, &mask);
        _exit(sigismember(&mask, BLOCKED_SIGNAL) && !sigismember(&mask, SIGTERM) ? 0 : 2);
    }
    expect_exit(child, 0);
    join(bystander);
}

/* NOLINTBEGIN(clang-analyzer-*vfork,clang-analyzer-unix.Vfork): as programs use it on Linux */
static void close_in_children(void *unused)
{
    static volatile int shared;
    for (volatile int way = 0; way < 2; way++) {
        pid_t child = way ? vfork() : fork();
        if (child == 0) {
            shared++;
            usleep(1000);
            _exit(dup2(fd[1], fd[0]) < 0 || close(fd[0]) || close_range(3, ~0U, 0));
        }
        expect_exit(child, 0);
    }
    CHECK(shared == 1 || is_sanitized()); /* ThreadSanitizer's vfork is fork */
}
/* NOLINTEND(clang-analyzer-*vfork,clang-analyzer-unix.Vfork) */

static void close_in_children_then_send(void *unused)
{
    close_in_children(NULL);
    wait_once((int[]){fd[1], fd[0]});
    send_x(AS_ARG(fd[1]));
}

SCENARIO(what_a_tasks_child_closes_stays_open_here)
{
    skip_if_emulated();
    unix_pair(fd);
    task *forker = soon(close_in_children_then_send, NULL);
    expect_x(AS_ARG(fd[0]));
    join(forker);
}

SCENARIO(what_a_threads_child_closes_stays_open_here)
{
    skip_if_emulated();
    unix_pair(fd);
    pthread_t forker = soon_on_thread(close_in_children_then_send, NULL);
    expect_x(AS_ARG(fd[0]));
    pthread_join(forker, NULL);
}

static void do_io_at_exit(void)
{
    usleep(1000);
    send_x(AS_ARG(fd[1]));
    expect_x(AS_ARG(fd[0]));
    _exit(0);
}

SCENARIO(calls_work_during_exit)
{
    unix_pair(fd);
    wait_once(fd);
    CHECK(atexit(do_io_at_exit) == 0);
    exit(1);
}
