/* The names that _FORTIFY_SOURCE turns calls into. libc declares them only under that macro, and
 * its own versions go on to the kernel without passing a hook. */
#pragma once

#include "hooks/real.h"

#include <poll.h>
#include <setjmp.h>
#include <sys/socket.h>

NORETURN void __chk_fail(void);

static inline void check_room(size_t wanted, size_t room)
{
    if (unlikely(wanted > room))
        __chk_fail();
}

ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);
ssize_t __pread_chk(int fd, void *buffer, size_t size, off_t offset, size_t room);
ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                       __SOCKADDR_ARG peer, socklen_t *peer_size);
int __poll_chk(struct pollfd *descriptors, nfds_t count, int milliseconds, size_t room);
int __ppoll_chk(struct pollfd *descriptors, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t room);
int __open_2(const char *path, int flags);
int __openat_2(int folder, const char *path, int flags);
NORETURN void __longjmp_chk(sigjmp_buf target, int value);
