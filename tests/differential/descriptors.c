/* Calls that wait for descriptors, connect them, change them and close them. */
#include "sequence.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/select.h>

#define SOCKETS ((1U << (TCP_LISTENER + 1)) - (1U << UNIX_STREAM))
#define LISTENERS (1U << UNIX_LISTENER | 1U << TCP_LISTENER)

/* Returns NULL for no timeout. */
static struct timespec *draw_timeout(struct call *call, struct timespec *timeout)
{
    if (one_in(call, 4))
        return NULL;
    call->has_timeout = !one_in(call, 4);
    *timeout = call->has_timeout ? draw_short_timeout(call)
                                 : (struct timespec){ONE_OF(call, 1000, INT64_MAX), 0};
    return timeout;
}

static int draw_milliseconds(struct call *call)
{
    int milliseconds = (int)ONE_OF(call, 0, 0, 1, -1, -77, INT32_MAX);
    call->has_timeout = milliseconds == 0 || milliseconds == 1;
    describe(call, "%d ms ", milliseconds);
    return milliseconds;
}

/* A waiter that looks at both ends of a pair may or may not see both change. */
static bool is_race(const struct call *call, struct end end)
{
    return is_awaited(end) || (end.pair->waiter && end.pair->is_full) ||
           call->used_ends[end.pair - call->sequence->pairs] == 3;
}

void make_poll(struct call *call)
{
    struct pollfd descriptors[3];
    nfds_t count = (nfds_t)ONE_OF(call, 0, 1, 1, 1, 1, 2, 2, 3);
    for (nfds_t i = 0; i < count; i++) {
        struct end end = draw_end(call);
        short events = (short)ONE_OF(call, POLLIN, POLLIN, POLLOUT, POLLIN | POLLOUT, 0, POLLPRI,
                                     POLLRDHUP, POLLRDNORM, POLLWRNORM, POLLWRBAND, POLLRDBAND, -1);
        /* The kernel does not wake a poll that asks these for POLLRDNORM alone. */
        if (events == POLLRDNORM && !is_socket(end.pair->kind))
            events = POLLIN;
        describe(call, "%#x ", (unsigned short)events);
        descriptors[i] = (struct pollfd){is_race(call, end) ? -1 : end.fd, events, 77};
    }
    if (one_in(call, 2)) {
        describe(call, "poll ");
        int milliseconds = draw_milliseconds(call);
        MAY_BLOCK(call, poll(descriptors, count, milliseconds));
    } else {
        describe(call, "ppoll ");
        struct timespec room;
        const struct timespec *timeout = draw_timeout(call, &room);
        MAY_BLOCK(call, ppoll(descriptors, count, timeout, NULL));
    }
    for (nfds_t i = 0; i < count; i++) {
        digest_number(call, descriptors[i].revents);
        describe(call, "-> %#x ", (unsigned short)descriptors[i].revents);
    }
}

void make_select(struct call *call)
{
    enum { SETS = 3, MEMBERS = 2, NEVER_OPEN = FD_SETSIZE - 1 };
    fd_set sets[SETS] = {0};
    int members[MEMBERS];
    for (int i = 0; i < MEMBERS; i++) {
        struct end end = draw_end(call);
        members[i] = end.fd < 0 ? NEVER_OPEN : end.fd;
        long chosen = is_race(call, end) || end.fd < 0 ? 0 : ONE_OF(call, 0, 1, 1, 1, 2, 3, 4, 7);
        describe(call, "sets %ld ", chosen);
        for (int set = 0; set < SETS; set++)
            if (chosen >> set & 1)
                FD_SET(members[i], &sets[set]);
    }
    int bound =
        (int)ONE_OF(call, FD_SETSIZE, FD_SETSIZE, NEVER_OPEN, NEVER_OPEN, NEVER_OPEN, 0, -1);
    struct timespec room;
    const struct timespec *timeout = draw_timeout(call, &room);
    if (one_in(call, 2)) {
        describe(call, "pselect %d", bound);
        MAY_BLOCK(call, pselect(bound, &sets[0], &sets[1], &sets[2], timeout, NULL));
    } else {
        struct timeval left = {0};
        if (timeout)
            left = (struct timeval){room.tv_sec,
                                    room.tv_nsec < 0 ? -1 : room.tv_nsec % 1000000 / 1000};
        describe(call, "select %d", bound);
        if (MAY_BLOCK(call, select(bound, &sets[0], &sets[1], &sets[2], timeout ? &left : NULL)) ==
            0)
            digest(call, &left, sizeof left);
    }
    for (int i = 0; i < MEMBERS * SETS && bound > 0; i++)
        digest_number(call, FD_ISSET(members[i / SETS], &sets[i % SETS]));
}

void make_epoll_wait(struct call *call)
{
    struct end end = draw_end_among(call, 1U << EPOLL);
    struct epoll_event events[2] = {0};
    int room = (int)ONE_OF(call, 1, 1, 2, 2, 2, 0, -1);
    describe(call, "epoll_wait for %d, ", room);
    int milliseconds = draw_milliseconds(call);
    if (one_in(call, 2))
        MAY_BLOCK(call, epoll_wait(end.fd, events, room, milliseconds));
    else
        MAY_BLOCK(call, epoll_pwait(end.fd, events, room, milliseconds, NULL));
    digest_number(call, events[0].events);
}

void make_accept(struct call *call)
{
    struct end end = draw_end_among(call, LISTENERS);
    if (is_awaited(end))
        return;
    heed_timeout(call, end, SO_RCVTIMEO);
    struct sockaddr_storage room;
    struct sockaddr *peer = one_in(call, 2) ? (struct sockaddr *)&room : NULL;
    socklen_t size = (socklen_t)ONE_OF(call, 0, 1, sizeof room, sizeof room, -1);
    int flags = (int)ONE_OF(call, 0, 0, 0, SOCK_NONBLOCK, SOCK_CLOEXEC, 1);
    describe(call, "accept, flags %#x, name %d", (unsigned)flags, peer ? (int)size : 0);
    int fd = (int)MAY_BLOCK(call, flags ? accept4(end.fd, peer, &size, flags)
                                        : accept(end.fd, peer, &size));
    digest_number(call, size);
    if (fd < 0)
        return;
    call->outcome.result = 0;
    digest_number(call, fcntl(fd, F_GETFL));
    digest_number(call, fcntl(fd, F_GETFD));
    close(fd);
}

/* Only ever to the pair's own address. */
void make_connect(struct call *call)
{
    struct end end = draw_end_among(call, LISTENERS);
    /* A socket that has the address itself would connect to itself. */
    if (is_awaited(end) ||
        (end.side == 0 && end.pair->kind != UNIX_LISTENER && end.pair->address_size))
        return;
    socklen_t size = one_in(call, 8) ? (socklen_t)ONE_OF(call, 0, 1, -1) : end.pair->address_size;
    describe(call, "connect, name %d", (int)size);
    RETURNS(call, connect(end.fd, (struct sockaddr *)&end.pair->address, size));
}

void make_shutdown(struct call *call)
{
    struct end end = draw_end_among(call, SOCKETS);
    int how = (int)ONE_OF(call, SHUT_RD, SHUT_WR, SHUT_RDWR);
    describe(call, "shutdown %d", how);
    RETURNS(call, shutdown(end.fd, how));
}

void make_mode_change(struct call *call)
{
    struct end end = draw_end(call);
    /* Whether a waiter heeds the change depends on when it next wakes. */
    if (end.pair->waiter && !is_socket(end.pair->kind))
        return;
    if (is_awaited(end) && end.pair->kind != TCP)
        return;
    int nonblocking = (int)draw(call, 2);
    describe(call, "O_NONBLOCK %d", nonblocking);
    if (is_awaited(end))
        RETURNS(call, fcntl(end.fd, F_GETFL));
    else if (one_in(call, 2))
        RETURNS(call, ioctl(end.fd, FIONBIO, &nonblocking));
    else
        RETURNS(call, fcntl(end.fd, F_SETFL, nonblocking ? O_NONBLOCK : 0));
    digest_number(call, fcntl(end.fd, F_GETFL));
}

void make_option_change(struct call *call)
{
    struct end end = draw_end_among(call, SOCKETS);
    if (is_awaited(end))
        return;
    /* TCP wakes a reader by what is unread alone, so any other wake-up may end its wait sooner. */
    if (one_in(call, 4) && end.pair->kind != TCP && end.pair->kind != TCP_LISTENER) {
        int least = (int)ONE_OF(call, 0, 1, 2, 10, 150);
        describe(call, "SO_RCVLOWAT %d", least);
        RETURNS(call, setsockopt(end.fd, SOL_SOCKET, SO_RCVLOWAT, &least, sizeof least));
        return;
    }
    static const struct timeval timeouts[] = {{0, 0},       {0, 1},    {0, 1},         {-1, 0},
                                              {-1, 999000}, {1000, 0}, {INT64_MAX, 0}, {0, -1}};
    struct timeval timeout = timeouts[draw(call, LENGTH(timeouts))];
    bool sending = one_in(call, 3);
    describe(call, "SO_%sTIMEO {%ld s, %ld us}", sending ? "SND" : "RCV", timeout.tv_sec,
             timeout.tv_usec);
    RETURNS(call, setsockopt(end.fd, SOL_SOCKET, sending ? SO_SNDTIMEO : SO_RCVTIMEO, &timeout,
                             sizeof timeout));
}

/* Closing what a task waits for wakes it, as docs/hooks.md says, so that is left out. */
void make_close(struct call *call)
{
    struct end end = draw_end(call);
    /* A terminal's reader may look before or after the hang-up that follows the close. */
    if (is_awaited(end) || (end.pair->kind == TERMINAL && end.pair->waiter))
        return;
    describe(call, "close");
    pair_close_end(end.pair, end.side);
    RETURNS(call, close(end.fd));
}

/* Moves the file to another number, and perhaps back. */
void make_duplicate(struct call *call)
{
    struct end end = draw_end(call);
    if (is_awaited(end))
        return;
    describe(call, "dup");
    int copy = (int)RETURNS(call, one_in(call, 2) ? dup(end.fd) : fcntl(end.fd, F_DUPFD, 0));
    if (copy < 0)
        return;
    call->outcome.result = 0;
    if (one_in(call, 2)) {
        digest_number(call, dup2(copy, end.fd) == end.fd && close(copy) == 0);
    } else {
        digest_number(call, close(end.fd));
        end.pair->fd[end.side] = copy;
    }
}

void make_new_pair(struct call *call)
{
    struct pair *pair = draw_end(call).pair;
    if (pair->waiter)
        return;
    pair_close(pair);
    pair_open(pair, (enum kind)draw(call, KINDS));
    describe(call, "becomes %s", kind_names[pair->kind]);
    RETURNS(call, 0);
}

/* The room in the other kinds depends on timing. */
void make_fill(struct call *call)
{
    struct end end = draw_end(call);
    if (end.pair->kind > UNIX_PACKETS || end.pair->waiter)
        return;
    describe(call, "is filled");
    pair_fill(end.pair, end.side);
    RETURNS(call, 0);
}

void make_drain(struct call *call)
{
    struct pair *pair = draw_end(call).pair;
    if (!pair->is_full)
        return;
    describe(call, "is drained");
    pair_drain(pair);
    call->drained = pair;
    RETURNS(call, 0);
}

void make_file_call(struct call *call)
{
    struct end end = draw_end_among(call, 1U << REGULAR_FILE);
    uint64_t form = draw(call, 4);
    if (form == 0) {
        /* On a regular file this would be as slow as the disk. */
        int fd = end.pair->kind == REGULAR_FILE || end.pair->kind == ODDITIES ? -1 : end.fd;
        describe(call, "fsync");
        RETURNS(call, (one_in(call, 2) ? fsync : fdatasync)(fd));
    } else if (form == 1) {
        struct flock range = {.l_type = (short)ONE_OF(call, F_RDLCK, F_UNLCK, 77),
                              .l_start = ONE_OF(call, 0, 5, -1),
                              .l_len = ONE_OF(call, 0, 1, -9)};
        describe(call, "F_OFD_SETLKW %d, %ld, %ld", range.l_type, range.l_start, range.l_len);
        if (end.pair->kind == REGULAR_FILE)
            RETURNS(call, fcntl(end.fd, F_OFD_SETLKW, &range));
    } else if (end.pair->kind == REGULAR_FILE && !is_awaited(end)) {
        /* Changing a lock drops it first, which a waiter may or may not make use of. */
        int operation = end.pair->waiter ? LOCK_UN
                                         : (int)ONE_OF(call, LOCK_SH, LOCK_EX, LOCK_EX, LOCK_UN,
                                                       LOCK_EX | LOCK_NB, 0, LOCK_SH | LOCK_EX);
        describe(call, "flock %d", operation);
        MAY_BLOCK(call, flock(end.fd, operation));
    }
}
