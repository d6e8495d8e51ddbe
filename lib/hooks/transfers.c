/* read and write, with vectors and at offsets. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/fortify.h"
#include "hooks/remainder.h"
#include "io/file.h"

#include <limits.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

HOOK_FILE(transfers);

enum { OWN_OFFSET = -1 };

struct positioned {
    const struct iovec *vector;
    int count;
    off_t offset;
};

static long attempt_at_offset(struct io_call *call, void *arg)
{
    const struct positioned *it = arg;
    return cogo_io_vectored(io_fd(call), io_direction(call), it->vector, it->count, it->offset,
                            call->file_flags);
}

/* As preadv2 or pwritev2. */
static long transfer(int fd, enum direction direction, const struct iovec *vector, int count,
                     off_t offset, int flags)
{
    struct libc_call call;
    int error = cogo_call_begin(&call, fd, direction);
    if (error)
        return error;
    call.io.file_flags = flags;
    if (likely(offset == OWN_OFFSET))
        return cogo_call_transfer(&call, vector, count, 0);
    if (call_kind(&call) == KIND_FILE)
        return cogo_file_transfer(&call.io, vector, count, offset);
    /* A seekable device takes this, and the rest refuse it. */
    struct positioned positioned = {vector, count, offset};
    return cogo_call_result(&call, cogo_io_retry(&call.io, attempt_at_offset, &positioned));
}

static long attempt_once_ready(struct io_call *call, void *plain_attempt)
{
    return io_is_ready(call) ? cogo_attempt_plainly(call, plain_attempt) : -EAGAIN;
}

/* For a size of 0, or one that is too large. Files and devices answer read and write otherwise than
 * they do the calls with a vector, which the runtime makes in their place. */
static COLD long transfer_odd_size(int fd, enum direction direction, struct iovec part,
                                   off_t offset)
{
    struct libc_call call;
    int error = cogo_call_begin(&call, fd, direction);
    if (error)
        return error;
    enum descriptor_kind kind = call_kind(&call);
    bool is_other =
        kind == KIND_STREAM && load_relaxed(&call.io.watch.entry->device) == DEVICE_OTHER;
    if (!part.iov_len && offset == OWN_OFFSET && kind != KIND_FILE && !is_other &&
        !(kind == KIND_STREAM && cogo_io_poll(&call.io, 0) & POLLHUP))
        return cogo_call_transfer(&call, &part, 1, 0);
    static const long numbers[][2] = {{SYS_read, SYS_write}, {SYS_pread64, SYS_pwrite64}};
    struct plain_attempt attempt = {numbers[offset != OWN_OFFSET][direction],
                                    {(long)part.iov_base, (long)part.iov_len, offset}};
    /* A queue of records, such as inotify's, waits for one before it looks at the size. */
    int queued;
    bool waits =
        is_other && !part.iov_len && direction == READING && !sys(SYS_ioctl, fd, FIONREAD, &queued);
    return cogo_call_result(
        &call,
        cogo_io_retry(&call.io, waits ? attempt_once_ready : cogo_attempt_plainly, &attempt));
}

static long transfer_at(int fd, enum direction direction, const void *buffer, size_t size,
                        off_t offset)
{
    struct iovec part = {(void *)buffer, size};
    if (unlikely((ssize_t)size <= 0))
        return transfer_odd_size(fd, direction, part, offset);
    return transfer(fd, direction, &part, 1, offset, 0);
}

/* As read or write. */
ALWAYS_INLINE long transfer_buffer(int fd, enum direction direction, const void *buffer,
                                   size_t size)
{
    if (unlikely((ssize_t)size <= 0 ||
                 (direction == READING && load_relaxed(&cogo_low_water_is_used))))
        return transfer_at(fd, direction, buffer, size, OWN_OFFSET);
    struct iovec part = {(void *)buffer, size};
    struct libc_call call;
    int error = cogo_call_begin(&call, fd, direction);
    return error ? error : call_transfer_buffer(&call, direction, part, 0);
}

/* The kernel answers at once if a vector is invalid, or holds no bytes. */
static bool is_vector(const struct iovec *vector, int count)
{
    size_t bits = 0;
    for (int i = 0; vector && count <= IOV_MAX && i < count; i++)
        bits |= vector[i].iov_len;
    return (ssize_t)bits > 0;
}

HOOK ssize_t read(int fd, void *buffer, size_t size)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return UNLESS_BROKEN(fd, REAL(read)(fd, buffer, size));
    return hook_end(self, transfer_buffer(fd, READING, buffer, size));
}

HOOK ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
    check_room(size, room);
    return read(fd, buffer, size);
}

HOOK ssize_t write(int fd, const void *buffer, size_t size)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return UNLESS_BROKEN(fd, REAL(write)(fd, buffer, size));
    return hook_end(self, transfer_buffer(fd, WRITING, buffer, size));
}

HOOK ssize_t readv(int fd, const struct iovec *vector, int count)
{
    co_task *self = is_vector(vector, count) ? hook_begin_interruptible() : NULL;
    if (!self)
        return UNLESS_BROKEN(fd, REAL(readv)(fd, vector, count));
    return hook_end(self, transfer(fd, READING, vector, count, OWN_OFFSET, 0));
}

HOOK ssize_t writev(int fd, const struct iovec *vector, int count)
{
    co_task *self = is_vector(vector, count) ? hook_begin_interruptible() : NULL;
    if (!self)
        return UNLESS_BROKEN(fd, REAL(writev)(fd, vector, count));
    return hook_end(self, transfer(fd, WRITING, vector, count, OWN_OFFSET, 0));
}

HOOK ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    co_task *self = offset >= 0 ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(pread)(fd, buffer, size, offset);
    return hook_end(self, transfer_at(fd, READING, buffer, size, offset));
}
HOOK_ALIAS(pread64, pread);

HOOK ssize_t __pread_chk(int fd, void *buffer, size_t size, off_t offset, size_t room)
{
    check_room(size, room);
    return pread(fd, buffer, size, offset);
}
HOOK_ALIAS(__pread64_chk, __pread_chk);

HOOK ssize_t pwrite(int fd, const void *buffer, size_t size, off_t offset)
{
    co_task *self = offset >= 0 ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(pwrite)(fd, buffer, size, offset);
    return hook_end(self, transfer_at(fd, WRITING, buffer, size, offset));
}
HOOK_ALIAS(pwrite64, pwrite);

HOOK ssize_t preadv(int fd, const struct iovec *vector, int count, off_t offset)
{
    co_task *self = offset >= 0 && is_vector(vector, count) ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(preadv)(fd, vector, count, offset);
    return hook_end(self, transfer(fd, READING, vector, count, offset, 0));
}
HOOK_ALIAS(preadv64, preadv);

HOOK ssize_t pwritev(int fd, const struct iovec *vector, int count, off_t offset)
{
    co_task *self = offset >= 0 && is_vector(vector, count) ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(pwritev)(fd, vector, count, offset);
    return hook_end(self, transfer(fd, WRITING, vector, count, offset, 0));
}
HOOK_ALIAS(pwritev64, pwritev);

/* Flags that are unknown here are left to the kernel, with the whole call. */
static bool may_wait(const struct iovec *vector, int count, off_t offset, int flags)
{
    return is_vector(vector, count) && offset >= OWN_OFFSET &&
           !(flags & ~(RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_APPEND));
}

HOOK ssize_t preadv2(int fd, const struct iovec *vector, int count, off_t offset, int flags)
{
    co_task *self = may_wait(vector, count, offset, flags) ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(preadv2)(fd, vector, count, offset, flags);
    return hook_end(self, transfer(fd, READING, vector, count, offset, flags));
}
HOOK_ALIAS(preadv64v2, preadv2);

HOOK ssize_t pwritev2(int fd, const struct iovec *vector, int count, off_t offset, int flags)
{
    co_task *self = may_wait(vector, count, offset, flags) ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(pwritev2)(fd, vector, count, offset, flags);
    return hook_end(self, transfer(fd, WRITING, vector, count, offset, flags));
}
HOOK_ALIAS(pwritev64v2, pwritev2);

HOOK int eventfd_read(int fd, eventfd_t *value)
{
    return read(fd, value, sizeof *value) == sizeof *value ? 0 : -1;
}

HOOK int eventfd_write(int fd, eventfd_t value)
{
    return write(fd, &value, sizeof value) == sizeof value ? 0 : -1;
}
