/* accept and connect. */
#include "hooks/hook.h"

#include "hooks/call.h"
#include "hooks/tracking.h"
#include "io/connection.h"

#include <netinet/in.h>

HOOK_FILE(connections);

static long accept_in_task(int fd, struct sockaddr *peer, socklen_t *size, int flags)
{
    struct libc_call call;
    int error = cogo_call_begin(&call, fd, READING);
    if (error)
        return error;
    long accepted = cogo_call_result(&call, cogo_io_accept(&call.io, peer, size, flags));
    return cogo_inherit_timeouts(fd, accepted);
}

/* A plain thread may accept for tasks, which are then to find the connection's kind known. */
static int note_accepted(int listener, int fd)
{
    bool tcp =
        fd >= 0 && descriptors_are_in_use() && cogo_socket_option(fd, SO_PROTOCOL) == IPPROTO_TCP;
    return (int)cogo_inherit_timeouts(listener, note_created_as(fd, tcp ? KIND_TCP : KIND_UNKNOWN));
}

HOOK int accept(int fd, __SOCKADDR_ARG peer, socklen_t *size)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return note_accepted(fd, REAL(accept)(fd, peer, size));
    return (int)hook_end(self, accept_in_task(fd, peer.__sockaddr__, size, 0));
}

HOOK int accept4(int fd, __SOCKADDR_ARG peer, socklen_t *size, int flags)
{
    co_task *self = flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC) ? NULL : hook_begin_interruptible();
    if (!self)
        return note_accepted(fd, REAL(accept4)(fd, peer, size, flags));
    return (int)hook_end(self, accept_in_task(fd, peer.__sockaddr__, size, flags));
}

static long connect_in_task(co_task *self, int fd, const struct sockaddr *peer, socklen_t size)
{
    struct libc_call call;
    long result = cogo_call_begin(&call, fd, WRITING);
    call.connects = true;
    if (!result)
        result = admit_connection(self, peer, size);
    if (!result)
        result = cogo_call_result(&call, cogo_io_connect(&call.io, peer, size));
    return result;
}

HOOK int connect(int fd, __CONST_SOCKADDR_ARG peer, socklen_t size)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(connect)(fd, peer, size);
    return (int)hook_end(self, connect_in_task(self, fd, peer.__sockaddr__, size));
}
