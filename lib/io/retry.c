#include "io/retry.h"

#include "base/sys.h"
#include "io/sanitizer.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>

int cogo_io_begin(struct io_call *call, int fd, enum direction direction, co_deadline deadline)
{
    /* The watch opens first: spending budget may switch, and the number be reused meanwhile. */
    int error = watch_open(&call->watch, fd, direction == READING ? EPOLLIN : EPOLLOUT);
    call->self = wait_gate();
    if (!call->self)
        return -ECANCELED;
    call->deadline = wait_deadline(call->self, deadline);
    call->would_block = NULL;
    return error;
}

long cogo_io_wait(struct io_call *call)
{
    co_task *self = call->self;
    long error = call->would_block ? call->would_block(call) : 0;
    if (!error)
        error = deadline_has_passed(call->deadline) ? -ETIMEDOUT : watch_prepare(self);
    if (error)
        return error;
    call->watch.waiter = &self->waiter;
    self->waiter.outcome = 0;
    wait_begin(self, io_direction(call) == READING ? WAIT_READABLE : WAIT_WRITABLE,
               call->watch.entry, true);
    return cogo_watch_park(self, &call->watch, 1, call->deadline);
}

static COLD long attempt_watched(struct io_call *call, io_attempt *attempt, void *arg)
{
    if (io_direction(call) == WRITING)
        cogo_io_note_sending(io_fd(call));
    long result = attempt(call, arg);
    if (io_direction(call) == READING && (result >= 0 || result == -ECONNRESET))
        cogo_io_note_received(io_fd(call), result <= 0);
    return result;
}

long cogo_io_retry(struct io_call *call, io_attempt *attempt, void *arg)
{
    struct watch *watch = &call->watch;
    for (bool last_try = false;;) {
        watch_sample(watch);
        if (!descriptor_enter(watch->entry, watch->generation))
            return -EBADF;
        long result = sanitizer_active() ? attempt_watched(call, attempt, arg) : attempt(call, arg);
        descriptor_leave(watch->entry);
        if (result == -EINTR)
            continue;
        if (result != -EAGAIN)
            return result;
        if (last_try)
            return -ETIMEDOUT;
        /* A timer may be noticed ahead of an event that came before it, so try once more. */
        bool parks = call->deadline > 0;
        result = cogo_io_wait(call);
        last_try = parks && result == -ETIMEDOUT;
        if (result && !last_try)
            return result;
    }
}

long cogo_io_vectored(int fd, enum direction direction, const struct iovec *vector, int count,
                      int64_t offset, int flags)
{
    static const long calls[][2] = {
        {SYS_readv, SYS_writev}, {SYS_preadv, SYS_pwritev}, {SYS_preadv2, SYS_pwritev2}};
    long moved =
        sys(calls[flags ? 2 : offset != -1][direction], fd, vector, count, offset, 0, flags);
    return moved == -ENOSYS && flags ? -EOPNOTSUPP : moved;
}

bool cogo_io_is_ready(const struct io_call *call)
{
    struct pollfd descriptor = {.fd = io_fd(call), .events = (short)call->watch.events};
    struct timespec zero = {0};
    long ready;
    do
        ready = sys(SYS_ppoll, &descriptor, 1, &zero);
    while (ready == -EINTR);
    return ready != 0;
}

static int socket_option(int fd, int option)
{
    int value;
    socklen_t size = sizeof value;
    return sys(SYS_getsockopt, fd, SOL_SOCKET, option, &value, &size) ? -1 : value;
}

static enum descriptor_kind kind_of(int fd)
{
    int protocol = socket_option(fd, SO_PROTOCOL);
    if (protocol >= 0)
        return protocol == IPPROTO_TCP && socket_option(fd, SO_TYPE) == SOCK_STREAM ? KIND_TCP
                                                                                    : KIND_SOCKET;
    struct statx status;
    if (sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status))
        return KIND_STREAM;
    mode_t mode = status.stx_mode;
    return S_ISREG(mode) || S_ISBLK(mode) || S_ISDIR(mode) ? KIND_FILE : KIND_STREAM;
}

enum descriptor_kind cogo_io_classify(struct descriptor *entry)
{
    enum descriptor_kind kind = kind_of(entry->fd);
    store_relaxed(&entry->kind, (uint8_t)kind);
    return kind;
}
