/* The descriptors that a sequence works on. Filling and draining go round the hooks. */
#include "sequence.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pty.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/un.h>

const char *const kind_names[KINDS] = {"pipe",         "FIFO",     "unix stream", "unix datagrams",
                                       "unix packets", "TCP",      "UDP",         "unix listener",
                                       "TCP listener", "terminal", "eventfd",     "epoll",
                                       "file",         "devices",  "oddities"};

const char *scratch_folder;

bool is_socket(enum kind kind)
{
    return kind >= UNIX_STREAM && kind <= TCP_LISTENER;
}

static const char *scratch_name(char path[static 100], const char *name)
{
    REQUIRE(snprintf(path, 100, "%s/%s", scratch_folder, name) < 100);
    return path;
}

static void note_address(struct pair *pair, int fd)
{
    pair->address_size = sizeof pair->address;
    REQUIRE(getsockname(fd, (struct sockaddr *)&pair->address, &pair->address_size) == 0);
}

static int loopback_socket(int type)
{
    struct sockaddr_in any_port = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, type, 0);
    REQUIRE(bind(fd, (struct sockaddr *)&any_port, sizeof any_port) == 0);
    return fd;
}

static void connect_to(int fd, int peer)
{
    struct sockaddr_in address;
    socklen_t size = sizeof address;
    REQUIRE(getsockname(peer, (struct sockaddr *)&address, &size) == 0);
    REQUIRE(connect(fd, (struct sockaddr *)&address, size) == 0);
}

static void turn_on(int fd, int level, int option)
{
    REQUIRE(setsockopt(fd, level, option, &(int){1}, sizeof(int)) == 0);
}

static void open_tcp_listener(struct pair *pair)
{
    pair->holders[0] = loopback_socket(SOCK_STREAM);
    note_address(pair, pair->holders[0]);
    turn_on(pair->holders[0], SOL_SOCKET, SO_REUSEADDR);
    for (int side = 0; side < 2; side++) {
        pair->fd[side] = socket(AF_INET, SOCK_STREAM, 0);
        turn_on(pair->fd[side], IPPROTO_TCP, TCP_NODELAY);
    }
    turn_on(pair->fd[0], SOL_SOCKET, SO_REUSEADDR);
    REQUIRE(bind(pair->fd[0], (struct sockaddr *)&pair->address, pair->address_size) == 0);
    REQUIRE(listen(pair->fd[0], MOST_CALLS) == 0);
}

static void open_tcp(struct pair *pair)
{
    open_tcp_listener(pair);
    int listener = pair->fd[0];
    connect_to(pair->fd[1], listener);
    pair->fd[0] = accept(listener, NULL, NULL);
    REQUIRE(close(listener) == 0);
}

static void open_udp(struct pair *pair)
{
    for (int side = 0; side < 2; side++) {
        pair->fd[side] = loopback_socket(SOCK_DGRAM);
        pair->holders[side] = (int)syscall(SYS_dup, pair->fd[side]);
    }
    connect_to(pair->fd[0], pair->fd[1]);
    connect_to(pair->fd[1], pair->fd[0]);
    note_address(pair, pair->fd[0]);
}

static void open_unix_listener(struct pair *pair)
{
    static unsigned serial;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    REQUIRE(snprintf(address.sun_path + 1, 100, "%s/%u", scratch_folder, serial++) < 100);
    pair->fd[0] = socket(AF_UNIX, SOCK_STREAM, 0);
    pair->fd[1] = socket(AF_UNIX, SOCK_STREAM, 0);
    REQUIRE(bind(pair->fd[0], (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(listen(pair->fd[0], MOST_CALLS) == 0);
    note_address(pair, pair->fd[0]);
}

static void open_fifo(int fd[2])
{
    char path[100];
    REQUIRE(mkfifo(scratch_name(path, "fifo"), 0600) == 0);
    fd[0] = open(path, O_RDONLY | O_NONBLOCK);
    fd[1] = open(path, O_WRONLY | O_NONBLOCK);
    REQUIRE(fcntl(fd[0], F_SETFL, 0) == 0 && fcntl(fd[1], F_SETFL, 0) == 0 && unlink(path) == 0);
}

static void open_file(int fd[2])
{
    char path[100];
    fd[0] = open(scratch_name(path, "file"), O_RDWR | O_CREAT | O_EXCL, 0600);
    fd[1] = open(path, O_RDWR);
    REQUIRE(unlink(path) == 0 && pwrite(fd[0], "the end", 7, 9000) == 7);
}

static void open_terminal(int fd[2])
{
    struct termios raw = {0};
    cfmakeraw(&raw);
    raw.c_cflag |= CREAD | B9600;
    REQUIRE(openpty(&fd[1], &fd[0], NULL, &raw, NULL) == 0);
}

void pair_open(struct pair *pair, enum kind kind)
{
    *pair = (struct pair){.kind = kind, .fd = {-1, -1}, .holders = {-1, -1}};
    int *fd = pair->fd;
    switch (kind) {
    case PIPE:
        REQUIRE(pipe(fd) == 0);
        break;
    case FIFO:
        open_fifo(fd);
        break;
    case UNIX_STREAM:
    case UNIX_DATAGRAMS:
    case UNIX_PACKETS: {
        static const int types[] = {SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET};
        REQUIRE(socketpair(AF_UNIX, types[kind - UNIX_STREAM], 0, fd) == 0);
        break;
    }
    case TCP:
        open_tcp(pair);
        break;
    case UDP:
        open_udp(pair);
        break;
    case UNIX_LISTENER:
        open_unix_listener(pair);
        break;
    case TCP_LISTENER:
        open_tcp_listener(pair);
        break;
    case TERMINAL:
        open_terminal(fd);
        break;
    case EVENTFD:
        fd[0] = eventfd(0, 0);
        fd[1] = dup(fd[0]);
        break;
    case EPOLL:
        fd[0] = epoll_create1(0);
        fd[1] = eventfd(0, 0);
        REQUIRE(epoll_ctl(fd[0], EPOLL_CTL_ADD, fd[1], &(struct epoll_event){EPOLLIN, {0}}) == 0);
        break;
    case REGULAR_FILE:
        open_file(fd);
        break;
    case DEVICES:
        fd[0] = open("/dev/zero", O_RDONLY);
        fd[1] = open("/dev/null", O_WRONLY);
        break;
    default:
        fd[0] = open(scratch_folder, O_RDONLY | O_DIRECTORY);
        fd[1] = timerfd_create(CLOCK_MONOTONIC, 0);
    }
    REQUIRE(fd[0] >= 0 && fd[1] >= 0);
}

void pair_close_end(struct pair *pair, int side)
{
    /* A UDP socket that is connected to itself refuses others as a closed one does. */
    if (pair->kind == UDP && pair->fd[side] >= 0)
        connect_to(pair->holders[side], pair->holders[side]);
    pair->fd[side] = -1;
}

void pair_close(struct pair *pair)
{
    for (int side = 0; side < 2; side++) {
        /* A reset leaves no port in TIME_WAIT. */
        setsockopt(pair->fd[side], SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
        REQUIRE(pair->fd[side] < 0 || close(pair->fd[side]) == 0);
    }
    for (int side = 0; side < 2; side++)
        REQUIRE(pair->holders[side] < 0 || close(pair->holders[side]) == 0);
}

int poll_now(int fd, short events)
{
    struct pollfd descriptor = {fd, events, 0};
    syscall(SYS_ppoll, &descriptor, 1, &(struct timespec){0}, NULL, 0);
    return descriptor.revents;
}

static bool has_data_in_flight(int fd)
{
    int unacknowledged = 0;
    return !ioctl(fd, SIOCOUTQ, &unacknowledged) && unacknowledged && !(poll_now(fd, 0) & POLLHUP);
}

void pair_deliver(const struct pair *pair)
{
    for (int side = 0; side < 2; side++) {
        /* Polling a terminal that has no input waits for what is on its way. */
        if (pair->kind == TERMINAL)
            poll_now(pair->fd[side], POLLIN);
        for (int tries = 0; pair->kind == TCP && tries < 100 && has_data_in_flight(pair->fd[side]);
             tries++)
            setsockopt(pair->fd[!side], IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    }
}

/* Repeats a read or a write until it would block. */
static void exhaust(int fd, bool writing)
{
    static char bytes[1 << 15];
    memset(bytes, 'f', sizeof bytes);
    long mode = syscall(SYS_fcntl, fd, F_GETFL);
    syscall(SYS_fcntl, fd, F_SETFL, mode | O_NONBLOCK);
    /* An empty datagram reads as the end does. */
    for (int empty = 0; empty < MOST_CALLS;) {
        long moved = syscall(writing ? SYS_write : SYS_read, fd, bytes, sizeof bytes);
        if (moved < 0)
            break;
        empty += !moved;
    }
    syscall(SYS_fcntl, fd, F_SETFL, mode);
}

void pair_fill(struct pair *pair, int side)
{
    exhaust(pair->fd[side], true);
    pair->is_full = true;
}

void pair_drain(struct pair *pair)
{
    for (int side = 0; side < 2; side++)
        if (!(pair->awaited_ends >> side & 1))
            exhaust(pair->fd[side], false);
    pair->is_full = pair->waiter != NULL;
}
