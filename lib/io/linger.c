#include "io/linger.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/sys.h"
#include "offload/pool.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

_Atomic bool cogo_linger_may_be_set;

struct last_close {
    struct pool_job job;
    int fd;
};

int cogo_linger_keep(int fd)
{
    struct linger linger = {0};
    socklen_t size = sizeof linger;
    if (!load_relaxed(&cogo_linger_may_be_set) ||
        sys(SYS_getsockopt, fd, SOL_SOCKET, SO_LINGER, &linger, &size) || !linger.l_onoff ||
        !linger.l_linger)
        return -1;
    return (int)sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static void run(struct pool_job *job)
{
    sys(SYS_close, container_of(job, struct last_close, job)->fd);
}

void cogo_linger_finish(co_task *self, int kept)
{
    struct last_close *last = self ? cogo_alloc(sizeof *last) : NULL;
    if (last)
        *last = (struct last_close){.job.run = run, .fd = kept};
    if (!last || cogo_pool_run(self, &last->job, NEVER))
        sys(SYS_close, kept);
    cogo_free(last);
}
