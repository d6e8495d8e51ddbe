#include "hooks/interruption.h"

#include "base/sys.h"
#include "hooks/caller.h"
#include "io/retry.h"

#include <cogo/hooks.h>

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

THREAD_LOCAL const void *cogo_hook_caller;

bool cogo_interruption_breaks(const co_task *self, const void *caller)
{
    const struct task_interruption *state = &self->interruption;
    if (state->mode == CO_INTERRUPT_FAIL || state->mode == CO_INTERRUPT_BREAK)
        return state->mode == CO_INTERRUPT_BREAK;
    return cogo_caller_is_library(caller);
}

/* One call in 256 is refused, which ends a loop over a peer that is always ready. */
bool cogo_interruption_lets_try(co_task *self, const void *caller)
{
    return cogo_interruption_breaks(self, caller) && task_count_try(self) % 256 != 0;
}

/* Never 0, which stands for a whole stream. */
static uint32_t inode_mark(int fd)
{
    struct statx status = {0};
    sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status);
    return (uint32_t)status.stx_ino << 1 | 1;
}

/* The number may have been closed and reused where no hook saw it. */
bool cogo_stream_is_still_broken(struct descriptor *entry)
{
    if (load_relaxed(&entry->broken_inode) == inode_mark(entry->fd))
        return true;
    store_relaxed(&entry->broken_inode, 0);
    return false;
}

/* What a descriptor is to a library that waits for it. */
enum role {
    ROLE_CONNECTION, /* a stream socket that has an address, or that a task has sent on */
    ROLE_CHANNEL,    /* a pipe, or any other end of a socketpair: it may carry only wake-ups */
    ROLE_EVENT,      /* an eventfd, a timerfd, an epoll or the like */
    ROLE_OTHER,      /* a listener, a datagram socket, a terminal, a standard stream */
};

static bool has_address(int fd, long getter)
{
    struct sockaddr_un address;
    socklen_t size = sizeof address;
    return !sys(getter, fd, &address, &size) && size > sizeof address.sun_family;
}

/* With the descriptor entered. */
static enum role role_of(struct descriptor *entry)
{
    int fd = entry->fd;
    struct statx status = {0};
    if (fd <= STDERR_FILENO ||
        sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status))
        return ROLE_OTHER;
    if (S_ISFIFO(status.stx_mode))
        return ROLE_CHANNEL;
    if (!S_ISSOCK(status.stx_mode))
        return S_ISCHR(status.stx_mode) ? ROLE_OTHER : ROLE_EVENT;
    int type = cogo_socket_option(fd, SO_TYPE);
    if ((type != SOCK_STREAM && type != SOCK_SEQPACKET) || cogo_socket_option(fd, SO_ACCEPTCONN))
        return ROLE_OTHER;
    return load_relaxed(&entry->written) || has_address(fd, SYS_getsockname) ||
                   has_address(fd, SYS_getpeername)
               ? ROLE_CONNECTION
               : ROLE_CHANNEL;
}

/* With the descriptor entered. A pipe takes only the mark.
 *
 * Connecting to no address resets a TCP connection. That drops what has been received, and neither
 * end can take the break for the orderly end of a message, as it could after a shutdown alone. The
 * shutdown then makes the socket poll as readable, and ends other kinds of socket. */
static bool break_entered(struct descriptor *entry)
{
    if (stream_is_broken(entry))
        return false;
    store_relaxed(&entry->broken_inode, inode_mark(entry->fd));
    if (cogo_io_classify(entry) == KIND_TCP) {
        struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
        sys(SYS_connect, entry->fd, &nowhere, sizeof nowhere);
    }
    sys(SYS_shutdown, entry->fd, SHUT_RDWR);
    return true;
}

/* Entering keeps a break from reaching the number's next file, which is somebody else's. */
bool cogo_stream_break(const struct watch *watch)
{
    if (!descriptor_enter(watch->entry, watch->generation))
        return false;
    bool broke = role_of(watch->entry) <= ROLE_CHANNEL && break_entered(watch->entry);
    descriptor_leave(watch->entry);
    return broke;
}

enum poll_ending cogo_interrupt_poll(const struct watch *watches, size_t count)
{
    bool broke = false;
    bool only_wake_ups = count > 0;
    for (const struct watch *watch = watches; watch < watches + count; watch++) {
        struct descriptor *entry = watch->entry;
        if (!descriptor_enter(entry, watch->generation)) {
            only_wake_ups = false;
            continue;
        }
        enum role role = role_of(entry);
        /* This only puts a timeout on a blocking read or write. */
        bool is_transfer = role == ROLE_CHANNEL && count == 1 &&
                           !(sys(SYS_fcntl, entry->fd, F_GETFL) & O_NONBLOCK);
        if (role == ROLE_CONNECTION)
            broke |= break_entered(entry);
        else if (is_transfer)
            break_entered(entry);
        only_wake_ups &= role == ROLE_EVENT || (role == ROLE_CHANNEL && !is_transfer);
        descriptor_leave(entry);
    }
    return broke ? POLL_REPORTS_BREAK : only_wake_ups ? POLL_GOES_ON : POLL_FAILS;
}
