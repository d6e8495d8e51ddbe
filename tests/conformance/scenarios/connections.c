/* accept and connect. */
#include "../harness.h"

#include <sys/prctl.h>
#include <sys/utsname.h>

static struct sockaddr_in address;
static int listener;

static int connect_to_address(int client)
{
    return connect(client, (struct sockaddr *)&address, sizeof address);
}

static void connect_and_send_x(void *unused)
{
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect_to_address(client) == 0 && !kernel_says_nonblocking(client));
    send_x(AS_ARG(client));
}

SCENARIO(accept_waits_for_a_client)
{
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    listener = tcp_listener(&address);
    task *client = soon(connect_and_send_x, NULL);
    int connection = accept(listener, (struct sockaddr *)&peer, &size);
    CHECK(connection >= 0 && size == sizeof address && peer.ss_family == AF_INET);
    CHECK(fcntl(connection, F_GETFD) == 0 && !kernel_says_nonblocking(connection));
    CHECK(!kernel_says_nonblocking(listener));
    expect_x(AS_ARG(connection));
    join(client);
}

SCENARIO(accept4_applies_its_flags)
{
    listener = tcp_listener(&address);
    CHECK_FAILS(accept4(listener, NULL, NULL, 1), EINVAL);
    task *client = soon(connect_and_send_x, NULL);
    int connection = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    CHECK(fcntl(connection, F_GETFD) == FD_CLOEXEC && kernel_says_nonblocking(connection));
    join(client);
    char buffer[2];
    CHECK(poll(&(struct pollfd){connection, POLLIN, 0}, 1, -1) == 1);
    CHECK(read(connection, buffer, 2) == 1);
    CHECK_FAILS(read(connection, buffer, 2), EAGAIN);
}

static void time_out_accepting(void *unused)
{
    CHECK_FAILS(accept(listener, NULL, NULL), EAGAIN);
}

SCENARIO(accept_honours_the_mode_and_the_timeout)
{
    listener = tcp_listener(&address);
    set_nonblocking(listener, true);
    time_out_accepting(NULL);
    set_nonblocking(listener, false);
    set_timeout(listener, SO_RCVTIMEO, 20);
    repeat_until_another_runs(time_out_accepting, NULL);
}

SCENARIO(a_connection_inherits_its_listeners_timeout)
{
    char c;
    int client = socket(AF_INET, SOCK_STREAM, 0);
    listener = tcp_listener(&address);
    set_timeout(listener, SO_RCVTIMEO, 20);
    CHECK(connect_to_address(client) == 0 && poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1));
    CHECK_FAILS(read(accept(listener, NULL, NULL), &c, 1), EAGAIN);
}

SCENARIO(accept_refuses_what_does_not_listen)
{
    int fd[2];
    tcp_pair(fd);
    CHECK_FAILS(accept(fd[0], NULL, NULL), EINVAL);
    udp_pair(fd);
    CHECK_FAILS(accept(fd[0], NULL, NULL), EOPNOTSUPP);
    CHECK(pipe(fd) == 0);
    CHECK_FAILS(accept(fd[0], NULL, NULL), ENOTSOCK);
    CHECK_FAILS(connect_to_address(fd[0]), ENOTSOCK);
    CHECK_FAILS(accept(-1, NULL, NULL), EBADF);
}

static void stop_listening(void *unused)
{
    CHECK(shutdown(listener, SHUT_RDWR) == 0);
}

SCENARIO(shutdown_wakes_an_acceptor)
{
    listener = tcp_listener(&address);
    task *stopper = soon(stop_listening, NULL);
    CHECK_FAILS(accept(listener, NULL, NULL), EINVAL);
    join(stopper);
}

static void accept_x(void *index)
{
    /* Half of them go through a duplicate, which is the same queue under another number. */
    expect_x(AS_ARG(accept(AS_INT(index) % 2 ? dup(listener) : listener, NULL, NULL)));
}

static void connect_one_by_one(void *count)
{
    for (int i = 0; i < AS_INT(count); i++) {
        connect_and_send_x(NULL);
        usleep(500);
    }
}

SCENARIO(many_acceptors_share_a_listener)
{
    listener = tcp_listener(&address);
    task *clients = soon(connect_one_by_one, AS_ARG(48));
    run_many(48, accept_x);
    join(clients);
}

SCENARIO(connect_reports_refusal)
{
    listener = tcp_listener(&address);
    stop_listening(NULL);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_FAILS(connect_to_address(client), ECONNREFUSED);
    CHECK_FAILS(connect_to_address(client), ECONNREFUSED);
    CHECK(!kernel_says_nonblocking(client));
}

SCENARIO(a_second_connect_gives_eisconn)
{
    int client = socket(AF_INET, SOCK_STREAM, 0);
    tcp_listener(&address);
    CHECK(connect_to_address(client) == 0);
    CHECK_FAILS(connect_to_address(client), EISCONN);
}

SCENARIO(a_nonblocking_connect_is_in_progress)
{
    int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), error = -1;
    socklen_t size = sizeof error;
    tcp_listener(&address);
    CHECK_FAILS(connect_to_address(client), EINPROGRESS);
    CHECK(poll(&(struct pollfd){client, POLLOUT, 0}, 1, -1) == 1);
    CHECK(getsockopt(client, SOL_SOCKET, SO_ERROR, &error, &size) == 0 && error == 0);
    CHECK(kernel_says_nonblocking(client));
}

SCENARIO(a_connect_that_times_out_is_in_progress)
{
    listener = tcp_listener(&address);
    CHECK(listen(listener, 0) == 0);
    connect_and_send_x(NULL);
    CHECK(poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1) == 1);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    set_timeout(client, SO_SNDTIMEO, 30);
    double start = now_ms();
    CHECK_FAILS(connect_to_address(client), EINPROGRESS);
    CHECK_FAILS(connect_to_address(client), EALREADY);
    CHECK(now_ms() - start >= 40);
}

static void accept_one(void *unused)
{
    CHECK(accept(listener, NULL, NULL) >= 0);
}

SCENARIO(connect_waits_for_room_in_a_unix_backlog)
{
    struct sockaddr_un name;
    socklen_t size;
    listener = unix_bound(SOCK_STREAM, &name, &size);
    CHECK(listen(listener, 0) == 0);
    CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&name, size) == 0);
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    set_timeout(client, SO_SNDTIMEO, 10);
    CHECK_FAILS(connect(client, (struct sockaddr *)&name, size), EAGAIN);
    set_timeout(client, SO_SNDTIMEO, 0);
    task *acceptor = soon(accept_one, NULL);
    CHECK(connect(client, (struct sockaddr *)&name, size) == 0);
    join(acceptor);
}

SCENARIO(a_fast_open_connects_and_sends)
{
    int client = socket(AF_INET, SOCK_STREAM, 0);
    listener = tcp_listener(&address);
    ssize_t sent =
        sendto(client, "x", 1, MSG_FASTOPEN, (struct sockaddr *)&address, sizeof address);
    CHECK(sent == 1 || errno == EOPNOTSUPP); /* net.ipv4.tcp_fastopen may forbid it */
    if (sent == 1)
        accept_x(NULL);
}

static void *accept_until_stopped(void *unused)
{
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; close(fd))
        send_x(AS_ARG(fd));
    CHECK(errno == EINVAL);
    return NULL;
}

static void accept_in_task(void *unused)
{
    accept_until_stopped(NULL);
}

/* Without io_uring a task that loses the race for a connection blocks its worker. */
static bool has_io_uring_of_linux_6_10(void)
{
    struct utsname system;
    int major, minor;
    CHECK(uname(&system) == 0 && sscanf(system.release, "%d.%d", &major, &minor) == 2);
    return major * 100 + minor >= 610 && prctl(PR_GET_SECCOMP) <= 0 &&
           syscall(SYS_io_uring_setup, 0, NULL) < 0 && errno == EFAULT;
}

SCENARIO(a_task_and_a_thread_share_a_listener)
{
    if (!has_io_uring_of_linux_6_10() || is_sanitized())
        skip();
    pthread_t rival;
    listener = tcp_listener(&address);
    task *acceptor = spawn(accept_in_task, NULL);
    CHECK(pthread_create(&rival, NULL, accept_until_stopped, NULL) == 0);
    for (int round = 0; round < 1000; round++) {
        int client = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(connect_to_address(client) == 0);
        expect_x(AS_ARG(client));
        reset_connection(AS_ARG(client));
    }
    stop_listening(NULL);
    join(acceptor);
    pthread_join(rival, NULL);
}
