/* Reading, writing and accepting without a wait. A deadline that has passed is no substitute, as
 * its -ETIMEDOUT cannot be told from a connection's, which the kernel reports only once. */
#include "io/connection.h"
#include "io/transfer.h"

#include <cogo/io.h>

static long decline_to_wait(struct io_call *call)
{
    (void)call;
    return -EAGAIN;
}

static int begin_try(struct io_call *call, int fd, enum direction direction)
{
    int error = cogo_io_begin(call, fd, direction, CO_NOWAIT);
    call->would_block = decline_to_wait;
    return error;
}

ssize_t co_tryread(int fd, void *buffer, size_t size)
{
    struct io_call call;
    int error = begin_try(&call, fd, READING);
    return error ? error : io_transfer_buffer(&call, READING, (struct iovec){buffer, size}, 0);
}

ssize_t co_trywrite(int fd, const void *buffer, size_t size)
{
    struct io_call call;
    struct iovec whole = {(void *)buffer, size};
    int error = begin_try(&call, fd, WRITING);
    long moved = error ? error : io_transfer_buffer(&call, WRITING, whole, MSG_NOSIGNAL);
    return !moved && size ? -EIO : moved;
}

int co_tryaccept(int fd, struct sockaddr *peer, socklen_t *size)
{
    /* The kernel would accept the connection, and then drop it. */
    if (peer && !size)
        return -EINVAL;
    struct io_call call;
    int error = begin_try(&call, fd, READING);
    return error ? error : cogo_io_accept(&call, peer, size, SOCK_CLOEXEC);
}
