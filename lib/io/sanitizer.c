/* ThreadSanitizer has no entry point for its table of descriptors, so it is reached through the
 * interceptors, with calls that move nothing. Sharing that table is what orders a co_write before
 * the plain read of another thread. */
#include "io/sanitizer.h"

#include "base/sanitizer_api.h"
#include "base/sys.h"
#include "sched/operations.h"

#include <unistd.h>

WEAK __typeof__(pwrite) __interceptor_pwrite;
WEAK __typeof__(readv) __interceptor_readv;
WEAK __typeof__(connect) __interceptor_connect;
WEAK __typeof__(socket) __interceptor_socket;
WEAK __typeof__(accept4) __interceptor_accept4;

/* For all descriptors. Interceptors are switched off inside that of poll, and that of close has
 * dropped the descriptor from the table by the time that the hook runs. */
static char sending_token, hang_up_token;

/* An interceptor goes on to our hook, which must then be plain libc. Its accesses are ignored,
 * since closing a descriptor under its waiters is no race here. Returns errno. */
static int intercept_begin(void)
{
    switching_disable();
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    return errno;
}

static int intercept_end(int saved, long result)
{
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    switching_enable();
    result = result < 0 ? -errno : result;
    errno = saved;
    return (int)result;
}

void cogo_io_note_sending(int fd)
{
    if (!sanitizer_present(SANITIZER_TASK_RACES))
        return;
    happens_before(&sending_token);
    int saved = intercept_begin();
    intercept_end(saved, __interceptor_pwrite(fd, NULL, 0, -1));
}

void cogo_io_note_received(int fd, bool at_end)
{
    if (!sanitizer_present(SANITIZER_TASK_RACES))
        return;
    int saved = intercept_begin();
    intercept_end(saved, __interceptor_readv(fd, NULL, 0));
    if (at_end)
        happens_after(&hang_up_token);
}

void cogo_io_note_connecting(int fd)
{
    if (!sanitizer_present(SANITIZER_TASK_RACES))
        return;
    int saved = intercept_begin();
    intercept_end(saved, __interceptor_connect(fd, NULL, 0));
}

void cogo_io_note_readiness(void)
{
    happens_after(&sending_token);
}

void cogo_io_note_closing(int fd, bool raw)
{
    if (!sanitizer_present(SANITIZER_THREAD))
        return;
    happens_before(&hang_up_token);
    cogo_io_note_sending(fd);
    if (!raw)
        return;
    /* Or else it would take the making of the number's next file for a race. */
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    __sanitizer_syscall_pre_impl_close(fd);
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

void cogo_io_note_buffers(const struct iovec *vector, size_t count, size_t size, bool filled)
{
    for (; count && size; count--, vector++) {
        size_t part = size < vector->iov_len ? size : vector->iov_len;
        cogo_sanitizer_access(vector->iov_base, part, filled);
        size -= part;
    }
}

int cogo_sys_socket(int family, int type, int protocol)
{
    if (!sanitizer_present(SANITIZER_TASK_RACES))
        return (int)sys(SYS_socket, family, type, protocol);
    int saved = intercept_begin();
    return intercept_end(saved, __interceptor_socket(family, type, protocol));
}

int cogo_sys_accept(int fd, struct sockaddr *peer, socklen_t *size, int flags)
{
    if (!sanitizer_present(SANITIZER_TASK_RACES))
        return (int)sys(SYS_accept4, fd, peer, size, flags);
    int saved = intercept_begin();
    return intercept_end(saved, __interceptor_accept4(fd, peer, size, flags));
}
