#include "io/vectors.h"

#include <cogo/io.h>

#include <limits.h>

int cogo_io_write_all(struct io_call *call, const struct iovec *vector, int count, int flags,
                      size_t *done)
{
    *done = 0;
    for (size_t skip = 0;;) {
        /* The rest of a part that went by halves goes by itself, so that nothing need be copied. */
        struct iovec rest;
        if (skip)
            rest = (struct iovec){(char *)vector->iov_base + skip, vector->iov_len - skip};
        long moved = cogo_io_transfer(call, skip ? &rest : vector, skip ? 1 : count, flags);
        if (moved < 0)
            return (int)moved;
        *done += (size_t)moved;
        for (skip += (size_t)moved; count && skip >= vector->iov_len; count--)
            skip -= vector++->iov_len;
        if (!count)
            return 0;
        if (!moved)
            return -EIO;
        /* A reader that keeps up would otherwise let one call hold the worker for ever. */
        if (!wait_gate())
            return -ECANCELED;
    }
}

static int begin(struct io_call *call, int fd, enum direction direction, const struct iovec *vector,
                 int count, co_deadline deadline)
{
    if (count < 0 || count > IOV_MAX || (count && !vector))
        return -EINVAL;
    return cogo_io_begin(call, fd, direction, deadline);
}

ssize_t co_readv(int fd, const struct iovec *vector, int count, co_deadline deadline)
{
    struct io_call call;
    int error = begin(&call, fd, READING, vector, count, deadline);
    return error ? error : cogo_io_transfer(&call, vector, count, 0);
}

int co_writev(int fd, const struct iovec *vector, int count, size_t *written, co_deadline deadline)
{
    struct io_call call;
    size_t done = 0;
    int error = begin(&call, fd, WRITING, vector, count, deadline);
    if (!error && count)
        error = cogo_io_write_all(&call, vector, count, MSG_NOSIGNAL, &done);
    if (written)
        *written = done;
    return error;
}

/* Returns 0 or an error, and adds to *done. */
static NOINLINE int write_remainder(struct io_call *call, struct iovec buffer, size_t *done)
{
    if (!*done)
        return -EIO;
    if (!wait_gate())
        return -ECANCELED;
    size_t more;
    struct iovec remainder = {(char *)buffer.iov_base + *done, buffer.iov_len - *done};
    int error = cogo_io_write_all(call, &remainder, 1, MSG_NOSIGNAL, &more);
    *done += more;
    return error;
}

int co_write(int fd, const void *buffer, size_t size, size_t *written, co_deadline deadline)
{
    struct io_call call;
    struct iovec whole = {(void *)buffer, size};
    long moved = io_open(&call, fd, WRITING, deadline);
    if (unlikely(wait_is_cancelled(call.self)))
        moved = -ECANCELED;
    if (likely(!moved))
        moved = io_transfer_buffer(&call, WRITING, whole, MSG_NOSIGNAL);
    size_t done = moved > 0 ? (size_t)moved : 0;
    int error = moved < 0              ? (int)moved
                : likely(done == size) ? 0
                                       : write_remainder(&call, whole, &done);
    if (written)
        *written = done;
    return error;
}
