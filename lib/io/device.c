/* RWF_NOWAIT does it where the kernel takes that flag. A FIFO or a pseudo-terminal can be opened a
 * second time, with an O_NONBLOCK that is ours alone. The rest are polled first, which leaves a
 * moment in which another process can take what was found ready. */
#include "io/device.h"

#include "base/sys.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>

/* What a terminal that polls as writable has room for. */
enum { TERMINAL_ROOM = 256 };

bool cogo_terminal_timing(struct descriptor *entry, struct terminal_timing *timing)
{
    enum device device = load_relaxed(&entry->device);
    if (device != DEVICE_TERMINAL && device != DEVICE_PTY_SLAVE)
        return false;
    struct termios mode;
    int saved = errno;
    bool timed = tcgetattr(entry->fd, &mode) == 0 && !(mode.c_lflag & ICANON);
    errno = saved;
    if (timed)
        *timing = (struct terminal_timing){mode.c_cc[VMIN], mode.c_cc[VTIME] * 100 * MILLISECOND};
    return timed;
}

static long move(const struct io_call *call, long fd, const struct iovec *vector, int count)
{
    return cogo_io_vectored((int)fd, io_direction(call), vector, count, -1, call->file_flags);
}

static long move_at_most(const struct io_call *call, const struct iovec *vector, int count,
                         size_t most)
{
    size_t size = 0;
    int fitting = 0;
    while (fitting < count && vector[fitting].iov_len <= most - size)
        size += vector[fitting++].iov_len;
    if (size || fitting == count)
        return move(call, io_fd(call), vector, fitting);
    return move(call, io_fd(call), &(struct iovec){vector[fitting].iov_base, most}, 1);
}

/* How much a call on a descriptor that is ready can move without blocking. */
static size_t safe_size(const struct io_call *call, enum device device)
{
    if (io_direction(call) == WRITING)
        return device == DEVICE_PIPE ? PIPE_BUF : device == DEVICE_OTHER ? SIZE_MAX : TERMINAL_ROOM;
    struct terminal_timing timing;
    int queued = 0;
    if (cogo_terminal_timing(call->watch.entry, &timing) && timing.least > 1)
        sys(SYS_ioctl, io_fd(call), FIONREAD, &queued);
    return queued > 0 ? (size_t)queued : SIZE_MAX;
}

long cogo_device_open_again(const struct io_call *call)
{
    char path[sizeof "/proc/thread-self/fd/2147483647"];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", io_fd(call));
    int access = io_direction(call) == READING ? O_RDONLY : O_WRONLY;
    return sys(SYS_openat, AT_FDCWD, path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static long transfer_without_flag(struct io_call *call, const struct iovec *vector, int count)
{
    struct descriptor *entry = call->watch.entry;
    enum direction direction = io_direction(call);
    long mode = sys(SYS_fcntl, entry->fd, F_GETFL);
    if (mode < 0 || mode & (O_NONBLOCK | O_PATH) ||
        (mode & O_ACCMODE) == (direction == READING ? O_WRONLY : O_RDONLY)) {
        long moved = move(call, entry->fd, vector, count);
        /* A terminal turns a reader away while another is inside, and does not call it back. */
        return moved == -EAGAIN && direction == READING && io_is_ready(call) ? IO_NO_EVENT : moved;
    }

    /* A terminal that has been hung up must stay out of reach. */
    enum device device = load_relaxed(&entry->device);
    bool reopens = device == DEVICE_PIPE ? !(mode & O_DIRECT)
                                         : device == DEVICE_PTY_SLAVE && direction == WRITING &&
                                               cogo_io_poll(call, POLLOUT) == POLLOUT;
    long ours = reopens ? cogo_device_open_again(call) : -1;
    long moved = -EAGAIN;
    if (ours >= 0) {
        moved = move(call, ours, vector, count);
        sys(SYS_close, ours);
        return moved;
    }
    spin_lock(&entry->turns[direction]);
    if (io_is_ready(call))
        moved = move_at_most(call, vector, count, safe_size(call, device));
    spin_unlock(&entry->turns[direction]);
    return moved;
}

long cogo_device_transfer(struct io_call *call, const struct iovec *vector, int count)
{
    struct descriptor *entry = call->watch.entry;
    enum direction direction = io_direction(call);
    /* Whether an eventfd has room depends on the number that is written. */
    if (direction == WRITING && load_relaxed(&entry->device) == DEVICE_OTHER)
        call->watch.is_exclusive = false;
    if (!load_relaxed(&entry->lacks_nowait[direction])) {
        long moved = cogo_io_vectored(entry->fd, direction, vector, count, -1,
                                      RWF_NOWAIT | call->file_flags);
        if (moved != -EOPNOTSUPP)
            return moved;
        store_relaxed(&entry->lacks_nowait[direction], !call->file_flags);
    }
    return transfer_without_flag(call, vector, count);
}
