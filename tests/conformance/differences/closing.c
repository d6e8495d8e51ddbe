/* Closing a descriptor ends the waits on it, and the runtime's own cannot be closed. */
#include "../harness.h"

#include <cogo.h>

#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/stat.h>

enum { WAYS_TO_WAIT = 4, WAYS_TO_CLOSE = 5 };

static int fd[2], poller, successor[2];
static atomic_int waiting;

static void wait_for_close(void *way)
{
    char c;
    struct pollfd watch = {fd[0], POLLIN, 0};
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(fd[0], &readable);
    waiting++;
    if (AS_INT(way) == 0)
        CHECK_FAILS(read(fd[0], &c, 1), EBADF);
    else if (AS_INT(way) == 1)
        CHECK_FAILS(recv(fd[0], &c, 1, MSG_PEEK), EBADF);
    else if (AS_INT(way) == 2)
        CHECK(poll(&watch, 1, -1) == 1 && watch.revents == POLLNVAL);
    else
        CHECK_FAILS(select(fd[0] + 1, &readable, NULL, NULL, NULL), EBADF);
}

static void *wait_on_first_worker(void *way)
{
    wait_for_close(way);
    return NULL;
}

static void close_and_reuse(void *way)
{
    if (AS_INT(way) == 1)
        close(fd[0]);
    else if (AS_INT(way) == 2)
        fclose(fdopen(fd[0], "r"));
    else if (AS_INT(way) == 3)
        close_range((unsigned)fd[0], (unsigned)fd[0], 0);
    else if (AS_INT(way) == 4)
        co_close(fd[0]);
    CHECK(dup2(successor[0], fd[0]) == fd[0]);
}

static void *do_nothing(void *unused)
{
    return NULL;
}

/* Returns once the tasks that have begun on the first worker are parked. */
static void await_parked(int count)
{
    co_task *follower;
    while (waiting < count)
        usleep(100);
    nap();
    CHECK(co_spawn(&follower, &(co_attr){.worker = CO_WORKER(0)}, do_nothing, NULL) == 0);
    CHECK(co_join(follower, NULL, CO_FOREVER) == 0);
    waiting = 0;
}

SCENARIO(a_reused_number_gives_nothing_to_the_old_waiters)
{
    unix_pair(successor);
    for (int round = 0; round < 2 * WAYS_TO_CLOSE; round++) {
        co_task *waiters[WAYS_TO_WAIT];
        tcp_pair(fd);
        send_x(AS_ARG(successor[1]));
        for (int way = 0; way < WAYS_TO_WAIT; way++)
            CHECK(!co_spawn(&waiters[way], &(co_attr){.worker = CO_WORKER(0)}, wait_on_first_worker,
                            AS_ARG(way)));
        await_parked(WAYS_TO_WAIT);
        if (round % 2)
            pthread_join(soon_on_thread(close_and_reuse, AS_ARG(round / 2)), NULL);
        else
            close_and_reuse(AS_ARG(round / 2));
        for (int way = 0; way < WAYS_TO_WAIT; way++)
            CHECK(co_join(waiters[way], NULL, CO_FOREVER) == 0);
        expect_x(AS_ARG(fd[0]));
    }
}

SCENARIO(closing_ends_accept_and_epoll_wait)
{
    struct sockaddr_in address;
    struct epoll_event event;
    int listener = tcp_listener(&address);
    task *closer = soon(close_fd, AS_ARG(listener));
    CHECK_FAILS(accept(listener, NULL, NULL), EBADF);
    join(closer);
    poller = epoll_create1(0);
    closer = soon(close_fd, AS_ARG(poller));
    CHECK_FAILS(epoll_wait(poller, &event, 1, -1), EBADF);
    join(closer);
}

static void close_all_then_signal(void *unused)
{
    closefrom(3);
    nap();
    CHECK(kill(getpid(), BLOCKED_SIGNAL) == 0);
}

SCENARIO(sigwait_outlasts_the_closing_of_every_descriptor)
{
    sigset_t set = only_signal(BLOCKED_SIGNAL);
    task *closer = soon(close_all_then_signal, NULL);
    CHECK(sigwaitinfo(&set, NULL) == BLOCKED_SIGNAL);
    join(closer);
}

static void reopen_when_closed(void *result)
{
    char c;
    CHECK_FAILS(read(fd[0], &c, 1), EBADF);
    *(int *)result = open("/dev/null", O_RDONLY);
}

/* The lowest free number is one that closefrom has passed. The copies keep it busy meanwhile. */
SCENARIO(closefrom_spares_what_its_waiters_open)
{
    static int number;
    int passed = open("/dev/null", O_RDONLY);
    CHECK(pipe(fd) == 0);
    for (int i = 0; i < 900; i++)
        CHECK(co_wait_ready(dup(fd[1]), POLLOUT, CO_NOWAIT) == POLLOUT);
    co_task *reader;
    co_attr elsewhere = {.worker = CO_WORKER((co_worker_index() + 1) % co_worker_count())};
    CHECK(co_spawn(&reader, &elsewhere, run_action, new_action(reopen_when_closed, &number)) == 0);
    nap();
    closefrom(passed);
    CHECK(co_join(reader, NULL, CO_FOREVER) == 0);
    CHECK(number == passed && fcntl(number, F_GETFD) == 0);
}

static atomic_bool finished;

static void echo(void *unused)
{
    for (char c; co_read(fd[1], &c, 1, CO_FOREVER) == 1;)
        CHECK(co_write(fd[1], &c, 1, NULL, CO_FOREVER) == 0);
}

static void chatter(void *unused)
{
    while (!finished) {
        send_x(AS_ARG(fd[0]));
        expect_x(AS_ARG(fd[0]));
    }
    shutdown(fd[0], SHUT_WR);
}

/* Each dup2 chases one of the runtime's descriptors to the next number. */
static void chase(void *file)
{
    for (int round = 0; round < 3; round++) {
        for (int number = 3; number < 200; number++)
            CHECK(dup2(AS_INT(file), number) == number);
        for (int number = 3; number < 200; number++)
            close(number);
    }
    finished = true;
}

SCENARIO(the_runtimes_descriptors_move_under_traffic)
{
    struct stat status;
    int file = dup2(open(scratch_path("victim"), O_RDWR | O_CREAT, 0600), 500);
    unix_pair(fd);
    fd[0] = dup2(fd[0], 501);
    fd[1] = dup2(fd[1], 502);
    task *echoer = spawn(echo, NULL), *talker = spawn(chatter, NULL);
    pthread_t chaser = soon_on_thread(chase, AS_ARG(file));
    join(talker);
    join(echoer);
    pthread_join(chaser, NULL);
    CHECK(fstat(file, &status) == 0 && status.st_size == 0);
}

SCENARIO(a_mode_set_behind_the_hooks_is_noticed)
{
    char c;
    tcp_pair(fd);
    wait_once(fd);
    CHECK(syscall(SYS_fcntl, fd[0], F_SETFL, O_NONBLOCK) == 0);
    CHECK_FAILS(read(fd[0], &c, 1), EAGAIN);
    CHECK_FAILS(read(fd[0], &c, 1), EAGAIN);
    CHECK(syscall(SYS_fcntl, fd[0], F_SETFL, 0) == 0);
    wait_once(fd);
}
