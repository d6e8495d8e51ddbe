#include "io/linger.h"

#include "base/sys.h"
#include "io/retry.h"
#include "offload/offload.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

_Atomic bool cogo_linger_may_be_set;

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

struct lingering {
    int fd;
    int64_t deadline;
};

static long close_and_linger(void *request)
{
    return sys(SYS_close, ((struct lingering *)request)->fd);
}

/* Without a thread, lingering is waiting until the peer has taken everything. */
static long poll_lingering(void *request)
{
    struct lingering *it = request;
    int unsent = 0;
    if (cogo_socket_option(it->fd, SO_DOMAIN) != AF_UNIX)
        sys(SYS_ioctl, it->fd, SIOCOUTQ, &unsent);
    if (unsent && !deadline_has_passed(it->deadline))
        return JOB_PENDING;
    sys(SYS_setsockopt, it->fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
    return sys(SYS_close, it->fd);
}

void cogo_linger_finish(co_task *self, int kept)
{
    struct linger linger = {0};
    sys(SYS_getsockopt, kept, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger});
    struct lingering it = {kept,
                           linger.l_linger < 0 ? NEVER : clock_now() + linger.l_linger * SECOND};
    struct job job = {JOB_WAIT, .run = close_and_linger, .request = &it, .size = sizeof it,
                      .poll = poll_lingering};
    cogo_offload_run(self ? self : cogo_thread_task(), &job);
}
