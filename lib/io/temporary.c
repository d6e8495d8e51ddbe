#include "io/temporary.h"

#include "base/sys.h"
#include "base/thread.h"
#include "io/lifetime.h"

#include <cogo/io.h>
#include <cogo/process.h>

#include <sys/wait.h>

long cogo_await_temporary(long made, const struct temporary_wait *wait)
{
    int fd = cogo_move_off_stdio(made);
    if (fd < 0)
        return fd;
    cogo_descriptor_created(fd, KIND_STREAM);
    struct io_call call;
    long result = cogo_io_begin(&call, fd, READING, wait->deadline);
    call.reason = wait->reason;
    if (!result)
        result = cogo_io_retry(&call, wait->attempt, wait->arg);
    /* The number may be another file's by now. */
    if (call.watch.entry && watch_is_closed(&call.watch))
        return result == -EBADF ? -EAGAIN : result;
    co_close(fd);
    return result;
}

long cogo_await_child(pid_t pid, io_attempt *attempt, void *arg, co_deadline deadline)
{
    long fd = sys(SYS_pidfd_open, pid, 0);
    /* Somebody else has just reaped it; the kernel's error depends on how far that has got. */
    if (fd == -ESRCH || fd == -EINVAL || fd == -ENOENT)
        return -ECHILD;
    return cogo_await_temporary(fd, &(struct temporary_wait){WAIT_CHILD, deadline, attempt, arg});
}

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
        result = cogo_await_child(pid, attempt_reap, &child, deadline);
    while (result == -EAGAIN);
    return (int)result;
}
