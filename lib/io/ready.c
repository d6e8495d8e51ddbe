/* Waiting until one descriptor is ready. */
#include "base/sys.h"
#include "io/retry.h"

#include <cogo/io.h>

static long attempt_poll(struct io_call *call, void *unused)
{
    (void)unused;
    struct pollfd descriptor = {.fd = io_fd(call), .events = (short)call->watch.events};
    long ready = sys(SYS_ppoll, &descriptor, 1, &(struct timespec){0});
    if (ready <= 0)
        return ready ? ready : -EAGAIN;
    return descriptor.revents & POLLNVAL ? -EBADF : descriptor.revents;
}

int co_wait_ready(int fd, int events, co_deadline deadline)
{
    if (events & ~(POLLIN | POLLOUT | POLLPRI | POLLRDHUP | POLLHUP | POLLERR))
        return -EINVAL;
    struct io_call call;
    int error = cogo_io_begin(&call, fd, READING, deadline);
    call.watch.events = (uint32_t)(events & ~(POLLHUP | POLLERR));
    return error ? error : (int)cogo_io_retry(&call, attempt_poll, NULL);
}
