/* The calls that make a descriptor and never wait. */
#include "hooks/hook.h"

#include "hooks/call.h"
#include "hooks/tracking.h"

#include <netinet/in.h>
#include <pty.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

HOOK_FILE(creating);

static int note_pair(int result, const int *one, const int *other)
{
    if (result == 0) {
        note_created(*one);
        note_created(*other);
    }
    return result;
}

HOOK int socket(int family, int type, int protocol)
{
    bool tcp = (family == AF_INET || family == AF_INET6) &&
               (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
               (protocol == 0 || protocol == IPPROTO_TCP);
    int fd = note_created_as(REAL(socket)(family, type, protocol), tcp ? KIND_TCP : KIND_UNKNOWN);
    return hooked_task() && in_libco_coroutine() ? cogo_socket_adopt(fd) : fd;
}

HOOK int socketpair(int family, int type, int protocol, int ends[2])
{
    return note_pair(REAL(socketpair)(family, type, protocol, ends), &ends[0], &ends[1]);
}

HOOK int pipe(int ends[2])
{
    return note_pair(REAL(pipe)(ends), &ends[0], &ends[1]);
}

HOOK int pipe2(int ends[2], int flags)
{
    return note_pair(REAL(pipe2)(ends, flags), &ends[0], &ends[1]);
}

HOOK int openpty(int *master, int *slave, char *name, const struct termios *mode,
                 const struct winsize *size)
{
    return note_pair(REAL(openpty)(master, slave, name, mode, size), master, slave);
}

HOOK int posix_openpt(int flags)
{
    return note_created(REAL(posix_openpt)(flags));
}

HOOK int eventfd(unsigned count, int flags)
{
    return note_created(REAL(eventfd)(count, flags));
}

HOOK int timerfd_create(clockid_t clock, int flags)
{
    return note_created(REAL(timerfd_create)(clock, flags));
}

HOOK int signalfd(int existing, const sigset_t *signals, int flags)
{
    int fd = REAL(signalfd)(existing, signals, flags);
    return existing == -1 ? note_created(fd) : fd;
}

HOOK int inotify_init(void)
{
    return note_created(REAL(inotify_init)());
}

HOOK int inotify_init1(int flags)
{
    return note_created(REAL(inotify_init1)(flags));
}

HOOK int epoll_create(int size)
{
    return note_created(REAL(epoll_create)(size));
}

HOOK int epoll_create1(int flags)
{
    return note_created(REAL(epoll_create1)(flags));
}

HOOK int memfd_create(const char *name, unsigned flags)
{
    return note_created(REAL(memfd_create)(name, flags));
}
