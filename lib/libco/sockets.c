/* co_poll, co_accept, and the switch for the one-second timeouts. */
#include "libco/coroutine.h"

#include "base/environment.h"
#include "hooks/call.h"
#include "hooks/readiness.h"
#include "hooks/tracking.h"
#include "io/connection.h"

static _Atomic bool timeout_was_chosen;

void co_enable_socket_timeout(bool enabled)
{
    store_relaxed(&timeout_was_chosen, true);
    store_relaxed(&cogo_default_timeouts_are_off, !enabled);
}

bool cogo_libco_settings(void)
{
    bool enabled = true;
    if (!cogo_environment_flag("COGO_LIBCO_SOCKET_TIMEOUT", &enabled))
        return false;
    if (!enabled && !load_relaxed(&timeout_was_chosen))
        store_relaxed(&cogo_default_timeouts_are_off, true);
    return true;
}

int co_poll(stCoEpoll_t *loop, struct pollfd descriptors[], nfds_t count, int timeout_ms)
{
    (void)loop;
    co_task *self = switchable_task();
    if (!self)
        return REAL(poll)(descriptors, count, timeout_ms);
    hook_pin(self);
    hooks_of(self)->caller = __builtin_return_address(0);
    return (int)hook_end(self, cogo_poll_in_task(self, descriptors, count, timeout_ms));
}

/* libco makes the sockets that it has adopted non-blocking, and here they keep their mode. */
static long accept_at_once(int fd, struct sockaddr *peer, socklen_t *size)
{
    struct libc_call call;
    int error = cogo_io_begin(&call.io, fd, READING, CO_FOREVER);
    cogo_call_never_wait(&call);
    return error ? error : cogo_io_accept(&call.io, peer, size, 0);
}

int libco_accept(int fd, struct sockaddr *peer, socklen_t *size)
{
    struct descriptor *entry = tracked_entry(fd);
    if (entry && is_libco_socket(entry))
        return cogo_socket_adopt((int)libc_result(accept_at_once(fd, peer, size)));
    switching_disable();
    int connection = accept(fd, peer, size);
    switching_enable();
    return cogo_socket_adopt(connection);
}

/* No header of libco's declares it, so C++ programs do, and then ask for this name. */
COGO_LIBCO_API int cogo_accept_for_cxx(int fd, struct sockaddr *peer,
                                       socklen_t *size) __asm__("_Z9co_acceptiP8sockaddrPj");

int cogo_accept_for_cxx(int fd, struct sockaddr *peer, socklen_t *size)
{
    return libco_accept(fd, peer, size);
}
