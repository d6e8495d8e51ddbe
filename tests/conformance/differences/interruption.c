/* Cancellation and limits end every hooked wait, and leave closing alone. */
#include "../harness.h"

#include <cogo.h>

#include <netdb.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>

/* Things that will never be ready. */
static int quiet[2], full[2], empty_pipe[2], terminal[2], listener, locked[2], file;
static struct sockaddr_un crowded;
static socklen_t crowded_size;
static char fifo[256];
static pid_t child;

static void set_the_stage(void)
{
    struct sockaddr_in address;
    tcp_pair(quiet);
    unix_pair(full);
    fill(full[0]);
    terminal_pair(terminal);
    listener = tcp_listener(&address);
    CHECK(pipe2(empty_pipe, O_CLOEXEC) == 0);
    CHECK(listen(unix_bound(SOCK_STREAM, &crowded, &crowded_size), 0) == 0);
    CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&crowded, crowded_size) == 0);
    file = bulk_file();
    for (int i = 0; i < 2; i++)
        locked[i] = open(scratch_path("lock"), O_RDWR | O_CREAT, 0600);
    CHECK(flock(locked[0], LOCK_EX) == 0);
    snprintf(fifo, sizeof fifo, "%s", scratch_path("fifo"));
    CHECK(mkfifo(fifo, 0600) == 0);
    child = fork();
    if (child == 0) {
        close(empty_pipe[1]);
        _exit(read(empty_pipe[0], &child, 1) != 0);
    }
}

/* For the calls that return their error. */
static long as_errno(int error)
{
    errno = error;
    return error ? -1 : 0;
}

enum { WAYS = 33 };

static long wait_in_vain(int way)
{
    char c = 0;
    int number;
    siginfo_t info;
    struct epoll_event event;
    struct iovec part = {&c, 1};
    struct mmsghdr batch = {.msg_hdr = {.msg_iov = &part, .msg_iovlen = 1}};
    struct timespec hour = {3600, 0}, far = {INT32_MAX, 0};
    sigset_t signals = only_signal(BLOCKED_SIGNAL), none = only_signal(SIGKILL);
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(quiet[0], &readable);
    switch (way) {
    case 0:
        return read(quiet[0], &c, 1);
    case 1:
        return readv(empty_pipe[0], &part, 1);
    case 2:
        return read(terminal[0], &c, 1);
    case 3:
        return recv(quiet[0], &c, 1, MSG_WAITALL);
    case 4:
        return recvmsg(quiet[0], &batch.msg_hdr, 0);
    case 5:
        return recvmmsg(quiet[0], &batch, 1, 0, NULL);
    case 6:
        return write(full[0], &c, 1);
    case 7:
        return send(full[0], &c, 1, 0);
    case 8:
        return sendmsg(full[0], &batch.msg_hdr, 0);
    case 9:
        return sendmmsg(full[0], &batch, 1, 0);
    case 10:
        return sendfile(full[0], file, NULL, 1);
    case 11:
        return splice(quiet[0], NULL, empty_pipe[1], NULL, 1, 0);
    case 12:
        return vmsplice(empty_pipe[0], &part, 1, 0);
    case 13:
        return accept(listener, NULL, NULL);
    case 14:
        return connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&crowded, crowded_size);
    case 15:
        return poll(&(struct pollfd){quiet[0], POLLIN, 0}, 1, 3600000);
    case 16:
        return select(quiet[0] + 1, &readable, NULL, NULL, NULL);
    case 17:
        return epoll_wait(epoll_create1(0), &event, 1, -1);
    case 18:
        return nanosleep(&hour, &hour) == -1 && hour.tv_sec > 3000 ? -1 : 0;
    case 19:
        return sleep(3600) > 3000 ? -1 : 0;
    case 20:
        return thrd_sleep(&hour, NULL) < -1 ? -1 : 0;
    case 21:
        return as_errno(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &far, NULL));
    case 22:
        return as_errno(clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &hour, NULL));
    case 23:
        return waitpid(child, NULL, 0);
    case 24:
        return waitid(P_PID, (id_t)child, &info, WEXITED);
    case 25:
        return system("exec sleep 15");
    case 26:
        return as_errno(sigwait(&signals, &number));
    case 27:
        return sigtimedwait(&signals, &info, &hour);
    case 28:
        return sigsuspend(&none);
    case 29:
        return pause();
    case 30:
        return flock(locked[1], LOCK_EX);
    case 31:
        return open(fifo, O_RDONLY);
    default:
        return eventfd_read(eventfd(0, 0), &(eventfd_t){0});
    }
}

static void expect_interruption(int way, int error)
{
    if (wait_in_vain(way) == -1 && errno == error)
        return;
    fprintf(stderr, "way %d\n", way);
    CHECK(!"interrupted");
}

/* The waits that were given up have left nothing behind to take a lock, a FIFO or a child. */
static void expect_no_leftovers(void)
{
    CHECK_FAILS(open(fifo, O_WRONLY | O_NONBLOCK), ENXIO);
    CHECK(flock(locked[0], LOCK_UN) == 0);
    nap();
    CHECK(flock(locked[0], LOCK_EX | LOCK_NB) == 0);
    close(empty_pipe[1]);
    expect_exit(child, 0);
    CHECK_FAILS(wait(NULL), ECHILD);
}

static void wait_under_limit(void *way)
{
    co_deadline limit = co_after(CO_MS(30));
    co_deadline outer = co_limit_begin(limit);
    expect_interruption(AS_INT(way), ETIMEDOUT);
    CHECK(co_now() >= limit.ns);
    expect_interruption(AS_INT(way), ETIMEDOUT);
    co_limit_end(outer);
}

SCENARIO(a_limit_ends_every_wait)
{
    skip_if_emulated();
    set_the_stage();
    run_many(WAYS, wait_under_limit);
    expect_no_leftovers();
}

static void cancel(void *victim)
{
    co_cancel(victim);
}

static void wait_until_cancelled(void *way)
{
    task *canceller = soon(cancel, co_self());
    expect_interruption(AS_INT(way), ECANCELED);
    expect_interruption(AS_INT(way), ECANCELED);
    co_shield_begin();
    join(canceller);
    co_shield_end();
}

SCENARIO(cancellation_ends_every_wait)
{
    skip_if_emulated();
    set_the_stage();
    run_many(WAYS, wait_until_cancelled);
    expect_no_leftovers();
}

SCENARIO(cancellation_and_limits_end_look_ups)
{
    struct addrinfo *found;
    co_deadline outer = co_limit_begin(CO_NOWAIT);
    int status;
    /* The pool may answer before the task has parked. */
    while ((status = getaddrinfo("localhost", NULL, NULL, &found)) == 0)
        freeaddrinfo(found);
    CHECK(status == EAI_SYSTEM && errno == ETIMEDOUT);
    co_limit_end(outer);
    co_cancel(co_self());
    CHECK(getaddrinfo("localhost", NULL, NULL, &found) == EAI_SYSTEM && errno == ECANCELED);
    CHECK(!gethostbyname("localhost") && h_errno == NETDB_INTERNAL && errno == ECANCELED);
}

SCENARIO(the_earlier_of_a_timeout_and_a_limit_names_the_error)
{
    char c;
    tcp_pair(quiet);
    set_timeout(quiet[0], SO_RCVTIMEO, 10);
    co_limit_begin(co_after(CO_SEC(3600)));
    CHECK_FAILS(read(quiet[0], &c, 1), EAGAIN);
    CHECK(poll(NULL, 0, 1) == 0);
    set_timeout(quiet[0], SO_RCVTIMEO, 3600000);
    co_limit_begin(co_after(CO_MS(10)));
    CHECK_FAILS(read(quiet[0], &c, 1), ETIMEDOUT);
}

SCENARIO(a_write_that_is_interrupted_gives_its_count)
{
    int queued;
    unix_pair(full);
    co_limit_begin(co_after(CO_MS(10)));
    ssize_t sent = write(full[0], bulk_data(), BULK);
    CHECK(sent > 0 && ioctl(full[1], FIONREAD, &queued) == 0 && queued == sent);
}

SCENARIO(a_cancelled_task_takes_no_data_and_can_clean_up)
{
    char c;
    unix_pair(quiet);
    send_x(AS_ARG(quiet[1]));
    co_cancel(co_self());
    CHECK_FAILS(read(quiet[0], &c, 1), ECANCELED);
    int copy = dup(quiet[0]);
    CHECK(close(quiet[0]) == 0 && fcntl(copy, F_GETFL) == O_RDWR);
    co_shield_begin();
    expect_x(AS_ARG(copy));
    co_shield_end();
}
