/* co_child_wait. */
#include "ends.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

/* It reads its exit status from the returned descriptor. */
static int start_child(pid_t *pid)
{
    int fds[2];
    posix_spawn_file_actions_t actions;
    CHECK(!pipe2(fds, O_CLOEXEC) && !posix_spawn_file_actions_init(&actions));
    posix_spawn_file_actions_adddup2(&actions, fds[0], STDIN_FILENO);
    char *arguments[] = {"sh", "-c", "read status; exit $status", NULL};
    CHECK_EQUAL(posix_spawn(pid, "/bin/sh", &actions, NULL, arguments, environ), 0);
    CHECK(!posix_spawn_file_actions_destroy(&actions) && !co_close(fds[0]));
    return fds[1];
}

static void *await_child(void *pid)
{
    int status;
    int error = co_child_wait((pid_t)AS_NUMBER(pid), &status, IN_TIME);
    return AS_POINTER(error ? error : status);
}

TEST_EVERYWHERE(children, outlive_timeouts_and_cancellation_and_are_reaped_once)
{
    int descriptors = count_entries("/proc/self/fd");
    pid_t pid;
    int input = start_child(&pid);
    errno = EDOM;
    CHECK_EQUAL(co_child_wait(pid, NULL, CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(co_child_wait(pid, NULL, SOON), -ETIMEDOUT);
    CHECK_EQUAL(cancel_and_join(parked(await_child, pid)), -ECANCELED);
    co_task *first = parked(await_child, pid);
    co_task *second = parked(await_child, pid);
    put(input, "7\n");
    CHECK_EQUAL(join(first) + join(second), W_EXITCODE(7, 0) - ECHILD);
    CHECK_EQUAL(co_child_wait(pid, NULL, CO_FOREVER), -ECHILD);
    CHECK_EQUAL(co_child_wait(getpid(), NULL, CO_FOREVER), -ECHILD);
    CHECK_EQUAL(co_child_wait(-1, NULL, CO_FOREVER), -EINVAL);
    CHECK_EQUAL(errno, EDOM);
    CHECK_EQUAL(co_close(input), 0);
    CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors);
}

TEST_EVERYWHERE(children, are_told_apart)
{
    pid_t killed;
    pid_t ended;
    struct ends inputs = {start_child(&killed), start_child(&ended)};
    put(inputs.out, "3\n");
    CHECK_EQUAL(waitid(P_PID, ended, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    CHECK_EQUAL(co_child_wait(killed, NULL, SOON), -ETIMEDOUT);
    CHECK_EQUAL(kill(killed, SIGKILL), 0);
    CHECK_EQUAL(await_child(AS_POINTER(killed)), SIGKILL);
    int status;
    CHECK(!co_child_wait(ended, &status, CO_NOWAIT) && WEXITSTATUS(status) == 3);
    close_ends(inputs);
}

TEST_ON_ONE_WORKER(children, that_reap_themselves_end_the_wait)
{
    signal(SIGCHLD, SIG_IGN);
    pid_t pid;
    int input = start_child(&pid);
    co_task *waiter = parked(await_child, pid);
    put(input, "0\n");
    CHECK_EQUAL(join(waiter), -ECHILD);
}

static bool is_pidfd(int fd)
{
    char path[64];
    char target[64] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return readlink(path, target, sizeof target - 1) > 0 && strstr(target, "pidfd");
}

/* As happens when a program closes every descriptor that it does not know. */
TEST_ON_ONE_WORKER(children, are_still_awaited_when_the_descriptor_of_the_wait_is_closed)
{
    pid_t pid;
    int input = start_child(&pid);
    co_task *waiter = parked(await_child, pid);
    int fd = 0;
    while (!is_pidfd(fd))
        CHECK(++fd < 1024);
    CHECK(!co_close(fd) && dup2(input, fd) == fd);
    co_gosched();
    put(input, "5\n");
    CHECK_EQUAL(join(waiter), W_EXITCODE(5, 0));
    CHECK(!co_close(fd) && !co_close(input));
}
