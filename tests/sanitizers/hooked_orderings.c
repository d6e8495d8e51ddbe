/* The orderings of libc's calls where they park a task. */
#include "orderings.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <unistd.h>

static uint64_t count = 1;
static _Atomic(void *) box;

/* clang-format off */
static void do_write(void) { CHECK_EQUAL(write(fds[1], &count, sizeof count), sizeof count); }
static void do_read(void) { CHECK_EQUAL(read(fds[0], &(uint64_t){0}, sizeof count), sizeof count); }
static void do_send(void) { CHECK_EQUAL(send(fds[1], "x", 1, 0), 1); }
static void do_recv(void) { CHECK_EQUAL(recv(fds[0], &(char){0}, 1, 0), 1); }
static void do_poll(void) { CHECK_EQUAL(poll(&(struct pollfd){fds[0], POLLIN, 0}, 1, -1), 1); }
static void do_close(void) { OK(close(fds[1])); }
static void read_to_end(void) { OK(read(fds[0], &(char){0}, 1)); }
static void close_takers(void) { OK(close(fds[0])); }
static void do_accept(void) { OK(close(accept(fds[0], NULL, NULL))); }
static void open_eventfd(void) { fds[0] = eventfd(0, 0); fds[1] = dup(fds[0]); }
static void open_unix(void) { OK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds)); }
static void mark(void) { post(&box, &count); }
static void nap(void) { collect(&box); OK(usleep(10)); }
/* clang-format on */

static void do_sendmsg(void)
{
    struct msghdr message = {.msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1};
    CHECK_EQUAL(sendmsg(fds[1], &message, 0), 1);
}

static void do_recvmsg(void)
{
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1}, .msg_iovlen = 1};
    CHECK_EQUAL(recvmsg(fds[0], &message, 0), 1);
}

static void do_select(void)
{
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fds[0], &set);
    CHECK_EQUAL(select(fds[0] + 1, &set, NULL, NULL, NULL), 1);
}

static void do_epoll(void)
{
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fds[0], &event));
    CHECK_EQUAL(epoll_wait(epoll, &event, 1, -1), 1);
    OK(close(epoll));
}

static void do_connect(void)
{
    co_address peer;
    OK(co_local_address(fds[0], &peer));
    OK(connect(fds[1], &peer.any, peer.size));
}

static void *linger(void *unused)
{
    OK(usleep(100));
    return unused;
}

static void start_thread(void)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, linger, NULL));
    post(&box, AS_POINTER(thread));
}

static void join_thread(void)
{
    OK(pthread_join((pthread_t)collect(&box), NULL));
}

/* Between plain threads, ThreadSanitizer sees no ordering in readiness or in the end of a file. */
const struct ordering hooked_orderings[] = {
    {"usleep", mark, nap, .orders_nothing = true},
    {"pthread_join", start_thread, join_thread},
    {"write", do_write, do_read, open_pipe, close_both},
    {"eventfd", do_write, do_read, open_eventfd, close_both},
    {"send", do_send, do_recv, open_sockets, close_both},
    {"sendmsg", do_sendmsg, do_recvmsg, open_unix, close_both},
    {"datagram send", do_send, do_recv, open_datagrams, close_both},
    {"hooked to native", do_send, native_read, open_sockets, close_both},
    {"native to hooked", native_write, do_recv, open_sockets, close_both},
    {"accept", do_connect, do_accept, open_listener, close_both},
    {"poll", do_write, do_poll, open_pipe, close_both, .only_in_tasks = true},
    {"select", do_write, do_select, open_pipe, close_both, .only_in_tasks = true},
    {"epoll", do_write, do_epoll, open_pipe, close_both, .only_in_tasks = true},
    {"hooked close", do_close, read_to_end, open_pipe, close_takers, .only_in_tasks = true},
    {NULL},
};
