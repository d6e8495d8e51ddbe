#include "hooks/breaking.h"

#include "base/sys.h"
#include "hooks/interruption.h"
#include "io/retry.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

_Atomic bool cogo_anything_was_broken;

/* All zero if the descriptor is not open. */
static struct statx status_of(int fd)
{
    struct statx status = {0};
    sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status);
    return status;
}

/* Never 0, which stands for a whole descriptor. */
static uint32_t inode_mark(int fd)
{
    return (uint32_t)status_of(fd).stx_ino << 1 | 1;
}

/* The number may have been closed and reused where no hook saw it. */
bool cogo_is_still_broken(struct descriptor *entry)
{
    if (load_relaxed(&entry->broken_inode) == inode_mark(entry->fd))
        return true;
    store_relaxed(&entry->broken_inode, 0);
    return false;
}

bool cogo_number_is_broken(int fd)
{
    struct descriptor *entry = tracked_entry(fd);
    return entry && is_broken(entry);
}

/* What a descriptor is to a library that waits for it. */
enum role {
    ROLE_CONNECTION, /* it carries requests and their answers */
    ROLE_PIPE,       /* it may carry answers, or only wake-ups */
    ROLE_PAIR,       /* the same, for an end of a socketpair that no task has sent on */
    ROLE_EVENT,      /* an eventfd, a timerfd, an epoll or the like */
    ROLE_OTHER,      /* a listener, a socket with no peer, a standard stream */
};

/* The size of the socket's own or its peer's address, or 0 if it has no peer. */
static socklen_t address_size(int fd, long getter)
{
    struct sockaddr_un address;
    socklen_t size = sizeof address;
    return sys(getter, fd, &address, &size) ? 0 : size;
}

static enum role role_of_socket(int fd, bool written)
{
    int type = cogo_socket_option(fd, SO_TYPE);
    socklen_t peer = address_size(fd, SYS_getpeername);
    if (type == SOCK_STREAM || type == SOCK_SEQPACKET) {
        if (cogo_socket_option(fd, SO_ACCEPTCONN))
            return ROLE_OTHER;
        bool named =
            peer > sizeof(sa_family_t) || address_size(fd, SYS_getsockname) > sizeof(sa_family_t);
        return written || named ? ROLE_CONNECTION : ROLE_PAIR;
    }
    if (peer && written)
        return ROLE_CONNECTION;
    return peer == sizeof(sa_family_t) ? ROLE_PAIR : ROLE_OTHER;
}

static enum role role_of(struct descriptor *entry)
{
    mode_t mode = status_of(entry->fd).stx_mode;
    bool written = load_relaxed(&entry->written);
    if (entry->fd <= STDERR_FILENO || S_ISREG(mode))
        return ROLE_OTHER;
    if (S_ISSOCK(mode))
        return role_of_socket(entry->fd, written);
    if (S_ISCHR(mode))
        return written ? ROLE_CONNECTION : ROLE_OTHER;
    return S_ISFIFO(mode) ? ROLE_PIPE : ROLE_EVENT;
}

static bool is_other_end(int other, int fd, const struct statx *pipe)
{
    struct statx status = status_of(other);
    return S_ISFIFO(status.stx_mode) && status.stx_ino == pipe->stx_ino &&
           (sys(SYS_fcntl, other, F_GETFL) ^ sys(SYS_fcntl, fd, F_GETFL)) & O_ACCMODE;
}

/* A pipe for wake-ups has both ends in this process, usually side by side. With no /proc to search,
 * it is taken for one. */
static bool leads_to_another_process(int fd)
{
    struct statx pipe = status_of(fd);
    if (is_other_end(fd + 1, fd, &pipe) || is_other_end(fd - 1, fd, &pipe))
        return false;
    long folder = sys(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool found = false;
    struct dirent64 names[2] = {0};
    for (long size; !found && (size = sys(SYS_getdents64, folder, names, sizeof names)) > 0;) {
        for (long offset = 0; !found && offset < size;) {
            const struct dirent64 *name = (const struct dirent64 *)((char *)names + offset);
            found = is_other_end((int)strtol(name->d_name, NULL, 10), fd, &pipe);
            offset += name->d_reclen;
        }
    }
    sys(SYS_close, folder);
    return !found;
}

/* A server may have many addresses, but has one port. All unix sockets count as one more port. */
static uint16_t port_of(const struct sockaddr *address, socklen_t size)
{
    if (size <= sizeof(sa_family_t))
        return 0;
    if (address->sa_family == AF_INET || address->sa_family == AF_INET6)
        return size < sizeof(struct sockaddr_in) ? 0 : ((struct sockaddr_in *)address)->sin_port;
    return address->sa_family == AF_UNIX ? UINT16_MAX : 0;
}

static void remember_peer(int fd)
{
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    if (!sys(SYS_getpeername, fd, &peer, &size))
        hooks_of(wait_self())->broken_port = port_of((struct sockaddr *)&peer, size);
}

int cogo_refuse_reconnection(co_task *self, const struct sockaddr *peer, socklen_t size)
{
    int error = pending_interruption(self);
    return error && peer && port_of(peer, size) == hooks_of(self)->broken_port &&
                   cogo_interrupted_caller(self) == CALLER_LIBRARY
               ? error
               : 0;
}

/* Connecting to no address resets a TCP connection. That drops what has been received, and neither
 * end can take the break for the orderly end of a message, as it could after a shutdown alone. The
 * shutdown then makes the socket poll as readable, and ends other kinds of socket. */
static enum breakage break_connection(struct descriptor *entry)
{
    if (is_broken(entry))
        return BROKE_NOTHING;
    /* Relaxed, twice: whoever uses the handle next has been handed it by this task. */
    store_relaxed(&cogo_anything_was_broken, true);
    store_relaxed(&entry->broken_inode, inode_mark(entry->fd));
    remember_peer(entry->fd);
    if (cogo_io_classify(entry) == KIND_TCP) {
        struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
        sys(SYS_connect, entry->fd, &nowhere, sizeof nowhere);
    }
    sys(SYS_shutdown, entry->fd, SHUT_RDWR);
    return BROKE_SOMETHING;
}

/* How a library waits for a descriptor. */
enum manner { TRANSFERS, POLLS_ALONE, POLLS_AMONG_OTHERS };

static bool carries_data(int fd, enum role role, enum manner manner)
{
    /* To poll one blocking descriptor is only to put a timeout on a read or a write. */
    return manner == TRANSFERS ||
           (manner == POLLS_ALONE && !(sys(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK)) ||
           (role == ROLE_PIPE && leads_to_another_process(fd));
}

/* Entering the descriptor keeps a break from reaching the number's next file. */
static enum breakage break_one(const struct watch *watch, enum manner manner)
{
    struct descriptor *entry = watch->entry;
    if (!descriptor_enter(entry, watch->generation))
        return BROKE_NOTHING;
    enum role role = role_of(entry);
    enum breakage breakage = ONLY_WAKE_UPS;
    if (role == ROLE_OTHER)
        breakage = BROKE_NOTHING;
    else if (role == ROLE_CONNECTION ||
             (role != ROLE_EVENT && carries_data(entry->fd, role, manner)))
        breakage = break_connection(entry);
    descriptor_leave(entry);
    return breakage;
}

enum breakage cogo_break_transfer(const struct watch *watch)
{
    return break_one(watch, TRANSFERS);
}

enum breakage cogo_break_polled(const struct watch_set *set, size_t count)
{
    enum breakage worst = count ? ONLY_WAKE_UPS : BROKE_NOTHING;
    for (size_t i = 0; i < count; i++) {
        enum breakage each =
            break_one(&set->watches[i], count == 1 ? POLLS_ALONE : POLLS_AMONG_OTHERS);
        worst = each < worst ? each : worst;
    }
    return worst;
}
