#include "io/retry.h"

#include "base/sys.h"
#include "io/sanitizer.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define FIRST_PAUSE (200 * MICROSECOND)
#define LONGEST_PAUSE (20 * MILLISECOND)
#define PAUSE_SHARE (50 * MICROSECOND)
#define DISTANT (50 * MILLISECOND)

/* From the kernel's list of devices. */
enum {
    MEMORY_MAJOR = 1,
    KMSG_MINOR = 11,
    TTY_MAJOR = 5,
    PTMX_MINOR = 2,
    PTS_MAJOR = 136,
    PTS_MAJORS = 8
};

int cogo_io_open(struct io_call *call, int fd, enum direction direction, co_deadline deadline)
{
    return io_open(call, fd, direction, deadline);
}

int cogo_io_begin(struct io_call *call, int fd, enum direction direction, co_deadline deadline)
{
    int error = io_open(call, fd, direction, deadline);
    return wait_is_cancelled(call->self) ? -ECANCELED : error;
}

ALWAYS_INLINE int park(struct io_call *call, int64_t deadline, bool cancellable)
{
    co_task *self = call->self;
    call->watch.waiter = &self->waiter;
    self->waiter.outcome = 0;
    wait_begin(self, call->reason, call->watch.entry, cancellable);
    return cogo_watch_park_one(self, &call->watch, deadline);
}

/* A task need not read the clock for a distant deadline. If that has passed after all, its timer
 * ends the wait at once. */
static bool is_too_late_to_wait(const co_task *self, int64_t deadline)
{
    return (self->kind == TASK_THREAD || deadline <= recent_time() + DISTANT) &&
           deadline_has_passed(deadline);
}

long cogo_io_wait(struct io_call *call)
{
    co_task *self = call->self;
    long error = call->would_block ? call->would_block(call) : 0;
    if (!error)
        error = is_too_late_to_wait(self, call->deadline) ? -ETIMEDOUT : watch_prepare(self);
    return error ? error : park(call, call->deadline, true);
}

void cogo_io_wait_uninterrupted(struct io_call *call, int64_t deadline)
{
    call->watch.is_exclusive = false;
    park(call, deadline, false);
}

struct sanitized_attempt {
    io_attempt *attempt;
    void *arg;
};

static COLD long attempt_sanitized(struct io_call *call, void *arg)
{
    const struct sanitized_attempt *inner = arg;
    if (io_direction(call) == WRITING)
        cogo_io_note_sending(io_fd(call));
    long result = inner->attempt(call, inner->arg);
    if (io_direction(call) == READING && (result >= 0 || result == -ECONNRESET))
        cogo_io_note_received(io_fd(call), result <= 0);
    return result;
}

static long try_once(struct io_call *call, io_attempt *attempt, void *arg)
{
    return sanitizer_active()
               ? io_try(call, attempt_sanitized, &(struct sanitized_attempt){attempt, arg})
               : io_try(call, attempt, arg);
}

static _Atomic int64_t pausing_calls;

void cogo_io_pauses_forget(void)
{
    store_relaxed(&pausing_calls, 0);
}

/* A pause grows with the number of calls that pause, which bounds the time that polling takes up.
 */
static long pause_for(struct io_call *call, int64_t pause)
{
    long error = call->would_block ? call->would_block(call) : 0;
    if (error || deadline_has_passed(call->deadline))
        return error ? error : -ETIMEDOUT;
    wait_begin(call->self, call->reason, call->watch.entry, true);
    pause += atomic_fetch_add_explicit(&pausing_calls, 1, memory_order_relaxed) * PAUSE_SHARE;
    error = cogo_wait_park(call->self, earlier(call->deadline, clock_now() + pause));
    atomic_fetch_sub_explicit(&pausing_calls, 1, memory_order_relaxed);
    return error == -ETIMEDOUT ? 0 : error;
}

long cogo_io_retry_after(struct io_call *call, io_attempt *attempt, void *arg, long result)
{
    int64_t pause = FIRST_PAUSE;
    for (bool last_try = false; result < 0; result = try_once(call, attempt, arg)) {
        if (result == -EINTR)
            continue;
        bool has_event = result == -EAGAIN || result == -EINPROGRESS || result == -EALREADY;
        if (!has_event && result != IO_NO_EVENT)
            return result;
        if (has_event && call->unfinished == -EAGAIN)
            call->unfinished = (int)result;
        if (last_try)
            return -ETIMEDOUT;
        /* A timer may be noticed ahead of an event that came before it, so try once more. */
        bool parks = call->deadline > 0;
        result = has_event ? cogo_io_wait(call) : pause_for(call, pause);
        pause = earlier(2 * pause, LONGEST_PAUSE);
        last_try = parks && result == -ETIMEDOUT;
        if (result && !last_try)
            return result;
    }
    return result;
}

long cogo_io_retry(struct io_call *call, io_attempt *attempt, void *arg)
{
    long result = try_once(call, attempt, arg);
    return likely(result >= 0) ? result : cogo_io_retry_after(call, attempt, arg, result);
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

int cogo_io_poll(const struct io_call *call, int events)
{
    struct pollfd descriptor = {.fd = io_fd(call), .events = (short)events};
    struct timespec zero = {0};
    long ready;
    do
        ready = sys(SYS_ppoll, &descriptor, 1, &zero);
    while (ready == -EINTR);
    return ready < 0 ? POLLERR : descriptor.revents;
}

int cogo_socket_option(int fd, int option)
{
    int value = 0;
    socklen_t size = sizeof value;
    return sys(SYS_getsockopt, fd, SOL_SOCKET, option, &value, &size) ? -1 : value;
}

int64_t cogo_socket_timeout(int fd, enum direction direction)
{
    struct timeval timeout = {0};
    socklen_t size = sizeof timeout;
    sys(SYS_getsockopt, fd, SOL_SOCKET, direction == READING ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout,
        &size);
    if (timeout.tv_sec >= NEVER / SECOND || (!timeout.tv_sec && !timeout.tv_usec))
        return NEVER;
    return timeout.tv_sec * SECOND + timeout.tv_usec * MICROSECOND;
}

static enum device character_device(int fd, unsigned major, unsigned minor)
{
    if (major == TTY_MAJOR && minor == PTMX_MINOR)
        return DEVICE_PTY_MASTER;
    if (major - PTS_MAJOR < PTS_MAJORS)
        return DEVICE_PTY_SLAVE;
    struct winsize size;
    return sys(SYS_ioctl, fd, TIOCGWINSZ, &size) ? DEVICE_OTHER : DEVICE_TERMINAL;
}

static enum descriptor_kind kind_of(int fd, enum device *device)
{
    int protocol = cogo_socket_option(fd, SO_PROTOCOL);
    if (protocol >= 0)
        return protocol == IPPROTO_TCP && cogo_socket_option(fd, SO_TYPE) == SOCK_STREAM
                   ? KIND_TCP
                   : KIND_SOCKET;
    struct statx status = {0};
    long error = sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status);
    if (error)
        return error == -EBADF ? KIND_UNKNOWN : KIND_STREAM;
    mode_t mode = status.stx_mode;
    /* /dev/zero and its kin cannot be polled, and yet may give EAGAIN. */
    if (S_ISREG(mode) || S_ISBLK(mode) || S_ISDIR(mode) ||
        (S_ISCHR(mode) && status.stx_rdev_major == MEMORY_MAJOR &&
         status.stx_rdev_minor != KMSG_MINOR))
        return KIND_FILE;
    if (S_ISCHR(mode))
        *device = character_device(fd, status.stx_rdev_major, status.stx_rdev_minor);
    if (S_ISFIFO(mode))
        *device = DEVICE_PIPE;
    return KIND_STREAM;
}

enum descriptor_kind cogo_io_classify(struct descriptor *entry)
{
    enum device device = DEVICE_OTHER;
    enum descriptor_kind kind = kind_of(entry->fd, &device);
    store_relaxed(&entry->device, (uint8_t)device);
    store_relaxed(&entry->kind, (uint8_t)kind);
    return kind;
}
