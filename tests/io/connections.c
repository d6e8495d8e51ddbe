/* co_accept and co_connect. */
#include "ends.h"

static co_address target;

static int listener_with(const char *network, const char *address, int backlog)
{
    int listener = co_listen(network, address, IN_TIME);
    CHECK(listener >= 0 && !listen(listener, backlog) && !co_local_address(listener, &target));
    return listener;
}

static void *accept_one(void *listener)
{
    return AS_POINTER(co_accept((int)AS_NUMBER(listener), NULL, NULL, IN_TIME));
}

static void *connect_one(void *fd)
{
    return AS_POINTER(co_connect((int)AS_NUMBER(fd), &target.any, target.size, IN_TIME));
}

static int connected(void)
{
    int fd = socket(target.any.sa_family, SOCK_STREAM, 0);
    CHECK_EQUAL(connect_one(AS_POINTER(fd)), 0);
    return fd;
}

TEST_EVERYWHERE(connections, keep_modes_and_errno_and_name_the_peer)
{
    for (int mode = 0; mode <= O_NONBLOCK; mode += O_NONBLOCK) {
        int listener = listener_with("tcp", "127.0.0.1:0", 8);
        int client = socket(AF_INET, SOCK_STREAM | mode, 0);
        CHECK_EQUAL(fcntl(listener, F_SETFL, mode), 0);
        errno = EDOM;
        CHECK_EQUAL(co_accept(listener, NULL, NULL, CO_NOWAIT), -ETIMEDOUT);
        CHECK_EQUAL(co_accept(listener, NULL, NULL, SOON), -ETIMEDOUT);
        CHECK_EQUAL(connect_one(AS_POINTER(client)), 0);
        co_address peer = {.size = sizeof peer.storage};
        co_address local;
        CHECK_EQUAL(co_accept(listener, &peer.any, NULL, IN_TIME), -EINVAL);
        int server = co_accept(listener, &peer.any, &peer.size, IN_TIME);
        CHECK_EQUAL(errno, EDOM);
        CHECK(!co_local_address(client, &local) && local.size == peer.size &&
              !memcmp(&local.any, &peer.any, peer.size));
        CHECK_EQUAL(fcntl(server, F_GETFD), FD_CLOEXEC);
        CHECK_EQUAL(fcntl(server, F_GETFL) & O_NONBLOCK, 0);
        CHECK_EQUAL(fcntl(listener, F_GETFL) & O_NONBLOCK, mode);
        CHECK_EQUAL(fcntl(client, F_GETFL) & O_NONBLOCK, mode);
        CHECK_EQUAL(connect_one(AS_POINTER(client)), -EISCONN);
        CHECK(!co_close(server) && !co_close(client) && !co_close(listener));
    }
}

TEST_EVERYWHERE(connections, many_acceptors_take_one_each)
{
    int listener = listener_with("tcp", "127.0.0.1:0", 32);
    co_task *acceptors[12];
    int clients[10];
    for (int i = 0; i < 12; i++)
        acceptors[i] = parked(accept_one, listener);
    CHECK_EQUAL(cancel_and_join(acceptors[10]), -ECANCELED);
    CHECK_EQUAL(cancel_and_join(acceptors[11]), -ECANCELED);
    for (int i = 0; i < 10; i++)
        clients[i] = connected();
    for (int i = 0; i < 10; i++)
        CHECK(!co_close((int)join(acceptors[i])) && !co_close(clients[i]));
    co_task *last = parked(accept_one, listener);
    CHECK_EQUAL(co_close(listener), 0);
    CHECK_EQUAL(join(last), -EBADF);
}

TEST_EVERYWHERE(connections, report_errors_without_waiting)
{
    int bound = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(co_lookup("tcp", "127.0.0.1:0", &target, 1, IN_TIME), 1);
    CHECK(!bind(bound, &target.any, target.size) && !co_local_address(bound, &target));
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(connect_one(AS_POINTER(client)), -ECONNREFUSED);
    CHECK_EQUAL(co_connect(client, NULL, target.size, IN_TIME), -EFAULT);
    struct ends sockets = open_ends(UNIX);
    struct ends pipes = open_ends(PIPE);
    CHECK_EQUAL(accept_one(AS_POINTER(bound)), -EINVAL);
    CHECK_EQUAL(accept_one(AS_POINTER(sockets.in)), -EINVAL);
    CHECK_EQUAL(accept_one(AS_POINTER(pipes.in)), -ENOTSOCK);
    CHECK_EQUAL(connect_one(AS_POINTER(pipes.out)), -ENOTSOCK);
    CHECK_EQUAL(accept_one(AS_POINTER(-1)), -EBADF);
    CHECK_EQUAL(connect_one(AS_POINTER(900)), -EBADF);

    CHECK_EQUAL(listen(bound, 1), 0);
    CHECK_EQUAL(connect_one(AS_POINTER(client)), 0);
    CHECK_EQUAL(co_close((int)AS_NUMBER(accept_one(AS_POINTER(bound)))), 0);
    co_task *acceptor = parked(accept_one, bound);
    CHECK_EQUAL(shutdown(bound, SHUT_RD), 0);
    CHECK_EQUAL(join(acceptor), -EINVAL);
    close_ends((struct ends){bound, client});
    close_ends(sockets);
    close_ends(pipes);
}

/* Returns the client that has filled the backlog. */
static int end_waits_on_full_backlog(int listener)
{
    int first = connected();
    CHECK_EQUAL(co_wait_ready(listener, POLLIN, IN_TIME), POLLIN);
    int fd = socket(target.any.sa_family, SOCK_STREAM, 0);
    CHECK_EQUAL(co_connect(fd, &target.any, target.size, CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(co_connect(fd, &target.any, target.size, SOON), -ETIMEDOUT);
    CHECK_EQUAL(cancel_and_join(parked(connect_one, fd)), -ECANCELED);
    CHECK_EQUAL(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    co_task *closed = parked(connect_one, fd);
    CHECK_EQUAL(co_close(fd), 0);
    CHECK_EQUAL(join(closed), -EBADF);
    return first;
}

TEST_EVERYWHERE(connections, a_full_tcp_backlog_can_be_given_up_on)
{
    int listener = listener_with("tcp", "127.0.0.1:0", 0);
    close_ends((struct ends){end_waits_on_full_backlog(listener), listener});
}

TEST_EVERYWHERE(connections, a_full_unix_backlog_is_waited_out)
{
    int listener = listener_with("unix", fresh_unix_name(), 0);
    int first = end_waits_on_full_backlog(listener);
    int second = socket(AF_UNIX, SOCK_STREAM, 0);
    co_task *waiting = parked(connect_one, second);
    CHECK_EQUAL(co_close((int)AS_NUMBER(accept_one(AS_POINTER(listener)))), 0);
    CHECK_EQUAL(join(waiting), 0);
    CHECK(!co_close(first) && !co_close(second) && !co_close(listener));
}
