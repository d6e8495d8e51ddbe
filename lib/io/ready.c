/* Waiting until one descriptor is ready. */
#include "io/poll_threads.h"
#include "io/retry.h"

#include <cogo/io.h>

static long attempt_poll(struct io_call *call, void *unused)
{
    (void)unused;
    int ready = cogo_io_poll(call, (int)call->watch.events) | take_consumed_events(io_fd(call));
    if (ready & POLLNVAL)
        return -EBADF;
    return ready ? ready : -EAGAIN;
}

int co_wait_ready(int fd, int events, co_deadline deadline)
{
    if (events & ~(POLLIN | POLLOUT | POLLPRI | POLLRDHUP | POLLHUP | POLLERR))
        return -EINVAL;
    struct io_call call;
    int error = cogo_io_begin(&call, fd, READING, deadline);
    call.watch.is_exclusive = false;
    call.watch.events = (uint32_t)(events & ~(POLLHUP | POLLERR));
    call.reason = io_direction(&call) == READING ? WAIT_READABLE : WAIT_WRITABLE;
    return error ? error : (int)cogo_io_retry(&call, attempt_poll, NULL);
}
