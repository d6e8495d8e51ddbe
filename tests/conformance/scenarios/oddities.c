/* Arguments and states that are legal and rare. */
#include "../harness.h"

#include <limits.h>
#include <linux/errqueue.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <sys/wait.h>

static void shut_down(void *fd)
{
    CHECK(shutdown(AS_INT(fd), SHUT_RDWR) == 0);
}

static void shut_down_reading(void *fd)
{
    CHECK(shutdown(AS_INT(fd), SHUT_RD) == 0);
}

SCENARIO(an_empty_vector_sends_no_message_but_an_empty_write_does)
{
    int fd[2];
    char byte;
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fd) == 0);
    CHECK(writev(fd[1], (struct iovec[]){{&byte, 0}, {&byte, 0}}, 2) == 0);
    CHECK_FAILS(recv(fd[0], &byte, 1, MSG_DONTWAIT), EAGAIN);
    CHECK(write(fd[1], "", 0) == 0);
    CHECK(recv(fd[0], &byte, 1, MSG_DONTWAIT) == 0);
}

SCENARIO(an_eventfd_refuses_an_empty_transfer)
{
    int fd = eventfd(1, 0);
    char byte = 0;
    CHECK_FAILS(read(fd, &byte, 0), EINVAL);
    CHECK_FAILS(write(fd, &byte, 0), EINVAL);
}

SCENARIO(a_negative_timeout_means_not_to_wait)
{
    skip_if_emulated();
    int fd[2];
    char byte;
    tcp_pair(fd);
    wait_once(fd);
    int copy = dup(fd[0]);
    struct timeval past = {-1, 999000};
    CHECK(setsockopt(copy, SOL_SOCKET, SO_RCVTIMEO, &past, sizeof past) == 0);
    CHECK_FAILS(read(fd[0], &byte, 1), EAGAIN);
    set_timeout(copy, SO_RCVTIMEO, 0);
    wait_once(fd);

    /* The kernel may make the next socket out of this one's memory. */
    CHECK(setsockopt(copy, SOL_SOCKET, SO_RCVTIMEO, &past, sizeof past) == 0);
    CHECK(close(copy) == 0 && close(fd[0]) == 0);
    unix_pair(fd);
    wait_once(fd);
}

SCENARIO(a_connection_inherits_a_negative_timeout)
{
    skip_if_emulated();
    struct sockaddr_in address;
    int listener = tcp_listener(&address), client = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval past = {-1, 999000};
    CHECK(setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &past, sizeof past) == 0);
    CHECK(connect(client, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1) == 1);
    char byte;
    CHECK_FAILS(read(accept(listener, NULL, NULL), &byte, 1), EAGAIN);
}

SCENARIO(shutting_a_unix_listener_down_ends_accept)
{
    struct sockaddr_un address;
    socklen_t size;
    int listener = unix_bound(SOCK_STREAM, &address, &size);
    CHECK(listen(listener, 1) == 0);
    task *other = soon(shut_down, AS_ARG(listener));
    CHECK_FAILS(accept(listener, NULL, NULL), EINVAL);
    join(other);
}

SCENARIO(shutting_a_full_unix_socket_down_ends_a_write)
{
    int fd[2];
    unix_pair(fd);
    fill(fd[1]);
    task *other = soon(shut_down_reading, AS_ARG(fd[0]));
    CHECK_FAILS(write(fd[1], "x", 1), EPIPE);
    join(other);
}

SCENARIO(a_unix_socket_has_no_error_queue)
{
    int fd[2];
    char byte;
    unix_pair(fd);
    task *other = soon(send_x, AS_ARG(fd[1]));
    CHECK(recv(fd[0], &byte, 1, MSG_ERRQUEUE) == 1);
    join(other);
}

SCENARIO(waiting_for_all_stops_at_urgent_data)
{
    int fd[2];
    char bytes[10];
    tcp_pair(fd);
    CHECK(send(fd[1], "abc", 3, MSG_OOB) == 3);
    CHECK(recv(fd[0], bytes, sizeof bytes, MSG_WAITALL) == 2);
}

static void send_with_descriptor(void *fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"abcd", 4},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &(int){STDERR_FILENO}, sizeof(int));
    CHECK(sendmsg(AS_INT(fd), &message, 0) == 4);
}

SCENARIO(passed_descriptors_end_a_read_that_wants_more)
{
    skip_if_emulated();
    int fd[2];
    char bytes[20];
    unix_pair(fd);
    send_x(AS_ARG(fd[1]));
    task *other = soon(send_with_descriptor, AS_ARG(fd[1]));
    struct msghdr message = {.msg_iov = (struct iovec[]){{bytes, 2}, {bytes + 2, 18}},
                             .msg_iovlen = 2};
    CHECK(recvmsg(fd[0], &message, MSG_WAITALL) == 5);
    join(other);
    send_with_descriptor(AS_ARG(fd[1]));
    CHECK(recv(fd[0], bytes, sizeof bytes, MSG_WAITALL) == 4);
    CHECK(setsockopt(fd[0], SOL_SOCKET, SO_RCVLOWAT, &(int){10}, sizeof(int)) == 0);
    send_with_descriptor(AS_ARG(fd[1]));
    CHECK(read(fd[0], bytes, sizeof bytes) == 4);
}

SCENARIO(a_batch_from_a_stream_fills_each_message)
{
    skip_if_emulated();
    int fd[2];
    char bytes[2];
    unix_pair(fd);
    task *other = soon(send_x_twice, AS_ARG(fd[1]));
    struct mmsghdr batch = {{.msg_iov = &(struct iovec){bytes, 2}, .msg_iovlen = 1}, 0};
    CHECK(recvmmsg(fd[0], &batch, 1, MSG_WAITALL, NULL) == 1 && batch.msg_len == 2);
    join(other);
}

SCENARIO(a_peek_that_begins_at_urgent_data_waits_for_all)
{
    int fd[2];
    char bytes[2];
    tcp_pair(fd);
    CHECK(send(fd[1], "!", 1, MSG_OOB) == 1);
    send_x(AS_ARG(fd[1]));
    CHECK(poll(&(struct pollfd){fd[0], POLLIN, 0}, 1, -1) == 1);
    task *other = soon(send_x, AS_ARG(fd[1]));
    CHECK(recv(fd[0], bytes, 2, MSG_PEEK | MSG_WAITALL) == 2 && !memcmp(bytes, "xx", 2));
    join(other);
}

static int queued_at(int fd)
{
    int queued = -1;
    CHECK(ioctl(fd, FIONREAD, &queued) == 0);
    return queued;
}

static struct {
    int fd[2];
    int queued;
} resetting;

/* The close resets the connection, as it leaves a byte unread. */
static void reset_once_read(void *sends_first)
{
    while (queued_at(resetting.fd[0]) == resetting.queued)
        nap();
    if (sends_first)
        send_x(AS_ARG(resetting.fd[1]));
    close_fd(AS_ARG(resetting.fd[1]));
}

static void expect_reset_after_batch(int count)
{
    const int *fd = resetting.fd;
    char bytes[8];
    struct iovec part = {bytes, sizeof bytes};
    struct mmsghdr batch[3];
    for (int i = 0; i < 3; i++)
        batch[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &part, .msg_iovlen = 1}};
    send_x(AS_ARG(fd[0]));
    resetting.queued = queued_at(fd[0]);
    task *other = soon(reset_once_read, AS_ARG(count - 1));
    CHECK(recvmmsg(fd[0], batch, 3, 0, NULL) == count);
    join(other);
    CHECK_FAILS(recv(fd[0], bytes, sizeof bytes, 0), ECONNRESET);
}

SCENARIO(a_batch_takes_a_streams_data_and_leaves_its_reset)
{
    skip_if_emulated();
    int *fd = resetting.fd;
    unix_pair(fd);
    send_x(AS_ARG(fd[1]));
    expect_reset_after_batch(2);
    unix_pair(fd);
    if (send(fd[1], "ab", 2, MSG_OOB) < 0)
        skip();
    expect_reset_after_batch(1);
}

static bool takes_nowait(int fd)
{
    return pwritev2(fd, &(struct iovec){"x", 1}, 1, -1, RWF_NOWAIT) == 1;
}

/* On some kernels a splice ends that for good. */
SCENARIO(whether_a_pipe_takes_nowait_depends_on_splice_and_not_on_sendfile)
{
    skip_if_emulated();
    int source[2], direct[2], fd[2];
    unix_pair(source);
    CHECK(pipe(direct) == 0 && pipe(fd) == 0);
    bool at_first = takes_nowait(fd[1]);
    send_x(AS_ARG(source[1]));
    if (sendfile(fd[1], source[0], NULL, 1) != 1)
        skip();
    CHECK(takes_nowait(fd[1]) == at_first);
    CHECK_FAILS(syscall(SYS_splice, source[0], NULL, direct[1], NULL, 1, SPLICE_F_NONBLOCK),
                EAGAIN);
    CHECK_FAILS(splice(source[0], NULL, fd[1], NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK(takes_nowait(fd[1]) == takes_nowait(direct[1]));
}

SCENARIO(a_splice_that_the_kernel_refuses_does_not_wait)
{
    skip_if_emulated();
    int fd[2];
    struct sockaddr_in address;
    CHECK(pipe(fd) == 0);
    CHECK_FAILS(splice(tcp_listener(&address), NULL, fd[1], NULL, 1, 0), ENOTCONN);
    CHECK_FAILS(splice(fd[1], &(off64_t){0}, fd[1], NULL, 1, 0), ESPIPE);
    int source[2];
    tcp_pair(source);
    CHECK(close(fd[0]) == 0);
    CHECK_FAILS(sendfile(fd[1], source[0], NULL, 1), EPIPE);
}

SCENARIO(a_bad_range_or_an_appending_sink_fails_a_sendfile_at_once)
{
    skip_if_emulated();
    int file = bulk_file(), full[2], sockets[2];
    CHECK(pipe(full) == 0);
    fill(full[1]);
    CHECK_FAILS(sendfile(full[1], file, &(off_t){-1}, 1), EINVAL);
    CHECK_FAILS(sendfile(full[1], file, &(off_t){1}, SSIZE_MAX), EINVAL);
    unix_pair(sockets);
    CHECK_FAILS(sendfile(sockets[1], file, NULL, SIZE_MAX), EINVAL);
    CHECK_FAILS(splice(full[0], NULL, sockets[1], NULL, SIZE_MAX, 0), EINVAL);
    CHECK(lseek(file, 1, SEEK_SET) == 1);
    CHECK_FAILS(sendfile(sockets[1], file, NULL, SSIZE_MAX), EINVAL);
    CHECK(fcntl(sockets[1], F_SETFL, O_APPEND) == 0);
    CHECK_FAILS(sendfile(sockets[1], file, NULL, 1), EINVAL);
    CHECK_FAILS(splice(full[0], NULL, sockets[1], NULL, 1, 0), EINVAL);
}

SCENARIO(a_zero_copy_send_has_one_completion)
{
    skip_if_emulated();
    int fd[2];
    tcp_pair(fd);
    CHECK(setsockopt(fd[1], SOL_SOCKET, SO_SNDBUF, &(int){1 << 16}, sizeof(int)) == 0);
    if (setsockopt(fd[1], SOL_SOCKET, SO_ZEROCOPY, &(int){1}, sizeof(int)))
        skip();
    task *reader = soon(expect_bulk, AS_ARG(fd[0]));
    ssize_t sent = send(fd[1], bulk_data(), BULK, MSG_ZEROCOPY);
    if (sent < 0 && errno == ENOBUFS) /* RLIMIT_MEMLOCK */
        skip();
    CHECK(sent == BULK);
    join(reader);
    CHECK(poll(&(struct pollfd){.fd = fd[1]}, 1, -1) == 1);
    _Alignas(struct cmsghdr) char control[128];
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    CHECK(recvmsg(fd[1], &message, MSG_ERRQUEUE) == 0 && CMSG_FIRSTHDR(&message));
    struct sock_extended_err completion;
    memcpy(&completion, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof completion);
    CHECK(completion.ee_info == 0 && completion.ee_data == 0);
}

/* A child in namespaces of its own, which changes its mounts whenever it is told to. */
static struct {
    pid_t pid;
    int orders[2];
} mounter;

/* Returns its table of mounts. */
static int start_mounter(void)
{
    skip_if_emulated();
    unix_pair(mounter.orders);
    mounter.pid = fork();
    if (!mounter.pid) {
        char order;
        if (close(mounter.orders[0]) || unshare(CLONE_NEWUSER | CLONE_NEWNS) ||
            mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
            write(mounter.orders[1], "x", 1) != 1)
            _exit(1);
        while (read(mounter.orders[1], &order, 1) == 1)
            mount("/tmp", "/tmp", NULL, MS_BIND | MS_REC, NULL);
        _exit(0);
    }
    char text[64];
    if (close(mounter.orders[1]) || read(mounter.orders[0], text, 1) != 1)
        skip();
    CHECK(snprintf(text, sizeof text, "/proc/%d/mountinfo", mounter.pid) > 0);
    return open(text, O_RDONLY);
}

SCENARIO(an_event_that_a_poll_consumes_reaches_each_kind_of_wait)
{
    int mounts = start_mounter();
    task *other = soon(send_x, AS_ARG(mounter.orders[0]));
    struct pollfd polled = {mounts, POLLPRI, 0};
    CHECK(poll(&polled, 1, -1) == 1 && polled.revents == (POLLPRI | POLLERR));
    CHECK(poll(&polled, 1, 1) == 0);
    join(other);

    other = soon(send_x, AS_ARG(mounter.orders[0]));
    fd_set urgent;
    FD_ZERO(&urgent);
    FD_SET(mounts, &urgent);
    CHECK(select(mounts + 1, NULL, NULL, &urgent, NULL) == 1 && FD_ISSET(mounts, &urgent));
    join(other);

    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLPRI};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, mounts, &event) == 0);
    other = soon(send_x, AS_ARG(mounter.orders[0]));
    CHECK(epoll_wait(epoll, &event, 1, -1) == 1 && event.events == (EPOLLPRI | EPOLLERR));
    CHECK(epoll_wait(epoll, &event, 1, 1) == 0);
    join(other);
    CHECK(close(mounter.orders[0]) == 0);
    expect_exit(mounter.pid, 0);
}

/* The kernel lets 500 epolls share a file once they are nested. */
enum { EPOLLS = 520 };

static _Atomic int epolls_awaited;

static void expect_event(void *epoll)
{
    struct epoll_event event;
    epolls_awaited++;
    CHECK(epoll_wait(AS_INT(epoll), &event, 1, -1) == 1);
}

static void share_a_file_between_epolls(bool adds_first)
{
    if (is_sanitized()) /* so many threads would take a minute */
        skip();
    static task *waiters[EPOLLS];
    static int epolls[EPOLLS];
    struct epoll_event event = {.events = EPOLLIN};
    int stop = eventfd(0, 0);
    for (int i = 0; i < EPOLLS; i++) {
        epolls[i] = epoll_create1(0);
        CHECK(!adds_first || epoll_ctl(epolls[i], EPOLL_CTL_ADD, stop, &event) == 0);
        waiters[i] = spawn(expect_event, AS_ARG(epolls[i]));
    }
    do
        nap();
    while (epolls_awaited < EPOLLS);
    for (int i = 0; i < EPOLLS && !adds_first; i++)
        CHECK(epoll_ctl(epolls[i], EPOLL_CTL_ADD, stop, &event) == 0);
    CHECK(eventfd_write(stop, 1) == 0);
    for (int i = 0; i < EPOLLS; i++)
        join(waiters[i]);
}

SCENARIO(hundreds_of_epolls_share_a_file)
{
    share_a_file_between_epolls(true);
}

SCENARIO(hundreds_of_epolls_come_to_share_a_file_while_they_are_waited_for)
{
    share_a_file_between_epolls(false);
}

SCENARIO(epolls_nest_as_deeply_as_the_kernel_allows)
{
    enum { DEEPEST = 5 };
    struct epoll_event event = {.events = EPOLLIN};
    int epolls[DEEPEST];
    for (int i = 0; i < DEEPEST; i++)
        epolls[i] = epoll_create1(0);
    task *waiter = spawn(expect_event, AS_ARG(epolls[0]));
    nap();
    for (int i = 1; i < DEEPEST; i++)
        CHECK(epoll_ctl(epolls[i - 1], EPOLL_CTL_ADD, epolls[i], &event) == 0);
    CHECK(epoll_ctl(epolls[DEEPEST - 1], EPOLL_CTL_ADD, eventfd(1, 0), &event) == 0);
    join(waiter);
}
