#include "io/connection.h"
#include "sched/operations.h"

#include "base/sys.h"
#include "io/lifetime.h"
#include "io/reactor.h"
#include "io/sanitizer.h"

#include <cogo/io.h>

#include <fcntl.h>
#include <sys/stat.h>

struct acceptance {
    struct sockaddr *peer;
    socklen_t *size;
    int flags;
};

/* Held from a poll to the accept that relies on it. A listener may have several numbers. */
static struct spinlock *turn_of(int listener)
{
    static struct spinlock turns[256];
    struct statx status = {0};
    sys(SYS_statx, listener, "", AT_EMPTY_PATH, STATX_INO, &status);
    return &turns[status.stx_ino % ARRAY_LENGTH(turns)];
}

/* This blocks if another process, or a thread that is in accept, takes the connection first. */
static long accept_in_turn(struct io_call *call, const struct acceptance *acceptance)
{
    struct spinlock *turn = turn_of(io_fd(call));
    long fd = -EAGAIN;
    spin_lock(turn);
    if (io_is_ready(call))
        fd = cogo_sys_accept(io_fd(call), acceptance->peer, acceptance->size, acceptance->flags);
    spin_unlock(turn);
    return fd;
}

static long accept_if_ready(struct io_call *call, const struct acceptance *acceptance)
{
    int listener = io_fd(call);
    int events = cogo_io_poll(call, POLLIN | POLLRDHUP);
    if (!events && cogo_socket_option(listener, SO_ACCEPTCONN) > 0)
        return -EAGAIN;
    /* On anything but a listener accept fails at once, with the error that the caller should see.
     * On a unix listener that has been shut down it does not wait either. */
    if (!events || events & POLLRDHUP || sys(SYS_fcntl, listener, F_GETFL) & O_NONBLOCK)
        return cogo_sys_accept(listener, acceptance->peer, acceptance->size, acceptance->flags);
    /* Sanitizers cannot see into a ring. */
    long fd = -ENOSYS;
    if (on_executor() && (on_local_executor() || home_reactor() == own_reactor()) &&
        !sanitizer_active())
        fd = cogo_ring_accept(cogo_reactor_ring(own_reactor()), listener, acceptance->peer,
                              acceptance->size, acceptance->flags);
    return fd == -ENOSYS ? accept_in_turn(call, acceptance) : fd;
}

static long attempt_accept(struct io_call *call, void *arg)
{
    struct descriptor *entry = call->watch.entry;
    long fd = accept_if_ready(call, arg);
    if (fd >= 0 && load_relaxed(&entry->kind) == KIND_UNKNOWN)
        cogo_io_classify(entry);
    return fd;
}

int cogo_io_accept(struct io_call *call, struct sockaddr *peer, socklen_t *size, int flags)
{
    int fd = (int)cogo_io_retry(call, attempt_accept, &(struct acceptance){peer, size, flags});
    if (fd >= 0) {
        bool tcp = load_relaxed(&cogo_descriptors_are_tracked) &&
                   load_relaxed(&call->watch.entry->kind) == KIND_TCP;
        cogo_descriptor_created(fd, tcp ? KIND_TCP : KIND_SOCKET);
    }
    return fd;
}

struct connection {
    const struct sockaddr *peer;
    socklen_t size;
    bool started;
};

/* Connecting again is how a blocking call ends too: it reports the result, and moves the socket to
 * the state that goes with it. */
static long attempt_connect(struct io_call *call, void *arg)
{
    struct connection *connection = arg;
    struct descriptor *entry = call->watch.entry;
    if (connection->started && !io_is_ready(call))
        return -EAGAIN;
    spin_lock(&entry->turns[WRITING]);
    long mode = sys(SYS_fcntl, entry->fd, F_GETFL);
    bool blocking = mode >= 0 && !(mode & O_NONBLOCK);
    if (blocking)
        sys(SYS_fcntl, entry->fd, F_SETFL, mode | O_NONBLOCK);
    if (sanitizer_active())
        cogo_io_note_connecting(entry->fd);
    long error = sys(SYS_connect, entry->fd, connection->peer, connection->size);
    if (blocking)
        sys(SYS_fcntl, entry->fd, F_SETFL, mode);
    spin_unlock(&entry->turns[WRITING]);

    /* The kernel gives no event for room in a backlog. */
    if (error == -EAGAIN)
        return connection->peer->sa_family == AF_UNIX ? IO_NO_EVENT : -EADDRNOTAVAIL;
    if (error == -EISCONN && connection->started)
        return 0;
    connection->started = error == -EINPROGRESS || error == -EALREADY;
    return error;
}

int cogo_io_connect(struct io_call *call, const struct sockaddr *peer, socklen_t size)
{
    return (int)cogo_io_retry(call, attempt_connect, &(struct connection){peer, size, false});
}

int co_accept(int fd, struct sockaddr *peer, socklen_t *size, co_deadline deadline)
{
    /* The kernel would accept the connection, and then drop it. */
    if (peer && !size)
        return -EINVAL;
    struct io_call call;
    int error = cogo_io_begin(&call, fd, READING, deadline);
    return error ? error : cogo_io_accept(&call, peer, size, SOCK_CLOEXEC);
}

int co_connect(int fd, const struct sockaddr *peer, socklen_t size, co_deadline deadline)
{
    struct io_call call;
    int error = cogo_io_begin(&call, fd, WRITING, deadline);
    return error ? error : cogo_io_connect(&call, peer, size);
}
