#include "io/connection.h"

#include "base/sys.h"
#include "io/lifetime.h"
#include "io/sanitizer.h"

#include <cogo/io.h>

#include <fcntl.h>

#define FIRST_PAUSE (200 * MICROSECOND)
#define LONGEST_PAUSE (20 * MILLISECOND)

struct acceptance {
    struct sockaddr *peer;
    socklen_t *size;
    int flags;
};

static bool is_listening(int fd)
{
    int listening = 0;
    socklen_t size = sizeof listening;
    sys(SYS_getsockopt, fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size);
    return listening;
}

/* On anything but a listener accept fails at once, with the error that the caller should see. */
static long attempt_accept(struct io_call *call, void *arg)
{
    struct acceptance *acceptance = arg;
    struct descriptor *entry = call->watch.entry;
    long fd = -EAGAIN;
    spin_lock(&entry->turns[READING]);
    if (cogo_io_is_ready(call) || !is_listening(entry->fd))
        fd = cogo_sys_accept(entry->fd, acceptance->peer, acceptance->size, acceptance->flags);
    spin_unlock(&entry->turns[READING]);
    if (fd >= 0 && load_relaxed(&entry->kind) == KIND_UNKNOWN)
        cogo_io_classify(entry);
    return fd;
}

int cogo_io_accept(struct io_call *call, struct sockaddr *peer, socklen_t *size, int flags)
{
    int fd = (int)cogo_io_retry(call, attempt_accept, &(struct acceptance){peer, size, flags});
    if (fd >= 0) {
        bool tcp =
            cogo_descriptors_are_tracked && load_relaxed(&call->watch.entry->kind) == KIND_TCP;
        cogo_descriptor_created(fd, tcp ? KIND_TCP : KIND_SOCKET);
    }
    return fd;
}

struct connection {
    const struct sockaddr *peer;
    socklen_t size;
    bool started;
};

/* From an attempt: a unix listener's backlog is full. No system call gives this. */
enum { BACKLOG_FULL = -4096 };

/* Connecting again is how a blocking call ends too: it reports the result, and moves the socket to
 * the state that goes with it. */
static long attempt_connect(struct io_call *call, void *arg)
{
    struct connection *connection = arg;
    struct descriptor *entry = call->watch.entry;
    if (connection->started && !cogo_io_is_ready(call))
        return -EAGAIN;
    spin_lock(&entry->turns[WRITING]);
    long mode = sys(SYS_fcntl, entry->fd, F_GETFL);
    bool blocking = mode >= 0 && !(mode & O_NONBLOCK);
    if (blocking)
        sys(SYS_fcntl, entry->fd, F_SETFL, mode | O_NONBLOCK);
    long error = sys(SYS_connect, entry->fd, connection->peer, connection->size);
    if (blocking)
        sys(SYS_fcntl, entry->fd, F_SETFL, mode);
    spin_unlock(&entry->turns[WRITING]);

    if (error == -EAGAIN)
        return connection->peer->sa_family == AF_UNIX ? BACKLOG_FULL : -EADDRNOTAVAIL;
    if (error == -EISCONN && connection->started)
        return 0;
    if (error != -EINPROGRESS && error != -EALREADY)
        return error;
    connection->started = true;
    return -EAGAIN;
}

/* The kernel gives no event for room in a backlog, so that is tried again on a timer. */
int cogo_io_connect(struct io_call *call, const struct sockaddr *peer, socklen_t size)
{
    struct connection connection = {.peer = peer, .size = size};
    for (int64_t pause = FIRST_PAUSE;; pause = earlier(2 * pause, LONGEST_PAUSE)) {
        long error = cogo_io_retry(call, attempt_connect, &connection);
        if (error != BACKLOG_FULL)
            return (int)error;
        error = call->would_block ? call->would_block(call) : 0;
        if (error)
            return (int)error;
        if (deadline_has_passed(call->deadline))
            return -ETIMEDOUT;
        wait_begin(call->self, WAIT_WRITABLE, call->watch.entry, true);
        error = cogo_wait_park(call->self, earlier(call->deadline, clock_now() + pause));
        if (error != -ETIMEDOUT)
            return (int)error;
    }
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
