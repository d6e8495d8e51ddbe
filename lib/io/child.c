/* Waiting for one child process, through a descriptor that becomes readable when it ends. */
#include "base/sys.h"
#include "base/thread.h"
#include "io/lifetime.h"
#include "io/retry.h"

#include <cogo/io.h>
#include <cogo/process.h>

#include <sys/wait.h>

struct child {
    pid_t pid;
    int *status;
};

static long attempt_reap(struct io_call *call, void *arg)
{
    (void)call;
    const struct child *child = arg;
    long reaped = sys(SYS_wait4, child->pid, child->status, WNOHANG);
    if (reaped < 0)
        return reaped;
    return reaped ? 0 : -EAGAIN;
}

/* Gives -EAGAIN if the program has closed the descriptor, as closefrom does. The number may be
 * another file's by then. */
static long await_end(struct child *child, co_deadline deadline)
{
    int fd = cogo_move_off_stdio(sys(SYS_pidfd_open, child->pid, 0));
    /* Somebody else has just reaped it; the kernel's error depends on how far that has got. */
    if (fd == -ESRCH || fd == -EINVAL || fd == -ENOENT)
        return -ECHILD;
    if (fd < 0)
        return fd;
    cogo_descriptor_created(fd, KIND_STREAM);
    struct io_call call;
    long result = cogo_io_begin(&call, fd, READING, deadline);
    call.reason = WAIT_CHILD;
    if (!result)
        result = cogo_io_retry(&call, attempt_reap, child);
    if (call.watch.entry && watch_is_closed(&call.watch))
        return result == -EBADF ? -EAGAIN : result;
    co_close(fd);
    return result;
}

int co_child_wait(pid_t pid, int *status, co_deadline deadline)
{
    if (pid <= 0)
        return -EINVAL;
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    struct child child = {pid, status};
    long result = attempt_reap(NULL, &child);
    if (result != -EAGAIN)
        return (int)result;
    if (deadline_has_passed(wait_deadline(self, deadline)))
        return -ETIMEDOUT;
    do
        result = await_end(&child, deadline);
    while (result == -EAGAIN);
    return (int)result;
}
