#include "base/thread.h"

#include "base/sys.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int cogo_thread_start_with_stack(pthread_t *thread, void *(*main)(void *), void *arg, size_t size)
{
    if (chaos_shortage())
        return -EAGAIN;
    int saved = errno;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (size)
        pthread_attr_setstacksize(&attributes, size);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, size ? &attributes : NULL, main, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    errno = saved;
    return -error;
}

int cogo_thread_start(pthread_t *thread, void *(*main)(void *), void *arg)
{
    return cogo_thread_start_with_stack(thread, main, arg, 0);
}

void cogo_thread_name(const char *name)
{
    sys(SYS_prctl, PR_SET_NAME, name);
}

bool cogo_thread_has_children(void)
{
    siginfo_t info;
    return !sys(SYS_waitid, P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD | __WALL);
}

int cogo_move_off_stdio(long fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return (int)fd;
    long moved = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    sys(SYS_close, fd);
    return (int)moved;
}
