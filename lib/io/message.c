#include "io/message.h"

#include "base/sys.h"
#include "io/lifetime.h"

#include <cogo/io.h>

#include <string.h>

#define FIRST_PAUSE (200 * MICROSECOND)
#define LONGEST_PAUSE (20 * MILLISECOND)

/* From an attempt: the receiver's queue is full. No system call gives this. */
enum { RECEIVER_FULL = -4096 };

struct exchange {
    struct msghdr *message;
    int flags;
};

static long attempt_message(struct io_call *call, void *arg)
{
    const struct exchange *exchange = arg;
    bool reading = io_direction(call) == READING;
    long moved = sys(reading ? SYS_recvmsg : SYS_sendmsg, io_fd(call), exchange->message,
                     exchange->flags | MSG_DONTWAIT);
    if (moved != -EAGAIN || reading || !exchange->message->msg_namelen)
        return moved;
    const struct sockaddr *peer = exchange->message->msg_name;
    return peer && peer->sa_family == AF_UNIX ? RECEIVER_FULL : moved;
}

static void note_descriptors(struct msghdr *message)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            cogo_descriptor_created(fd, KIND_UNKNOWN);
        }
    }
}

/* The kernel gives no event for room at a unix socket that the sender is not connected to. */
long cogo_io_message(struct io_call *call, struct msghdr *message, int flags)
{
    struct exchange exchange = {message, flags};
    long moved;
    for (int64_t pause = FIRST_PAUSE;
         (moved = cogo_io_retry(call, attempt_message, &exchange)) == RECEIVER_FULL;
         pause = earlier(2 * pause, LONGEST_PAUSE)) {
        long error = call->would_block ? call->would_block(call) : 0;
        if (error)
            return error;
        if (deadline_has_passed(call->deadline))
            return -ETIMEDOUT;
        wait_begin(call->self, WAIT_WRITABLE, call->watch.entry, true);
        error = cogo_wait_park(call->self, earlier(call->deadline, clock_now() + pause));
        if (error != -ETIMEDOUT)
            return error;
    }
    if (moved >= 0 && io_direction(call) == READING)
        note_descriptors(message);
    return moved;
}

ssize_t co_recvmsg(int fd, struct msghdr *message, int flags, co_deadline deadline)
{
    if (!message || flags & MSG_WAITALL)
        return -EINVAL;
    bool once = flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE);
    struct io_call call;
    int error = cogo_io_begin(&call, fd, READING, once ? CO_NOWAIT : deadline);
    if (message->msg_controllen)
        flags |= MSG_CMSG_CLOEXEC;
    return error ? error : cogo_io_message(&call, message, flags);
}

ssize_t co_sendmsg(int fd, const struct msghdr *message, int flags, co_deadline deadline)
{
    if (!message)
        return -EINVAL;
    struct io_call call;
    int error = cogo_io_begin(&call, fd, WRITING, flags & MSG_DONTWAIT ? CO_NOWAIT : deadline);
    return error ? error : cogo_io_message(&call, (struct msghdr *)message, flags | MSG_NOSIGNAL);
}

ssize_t co_recvfrom(int fd, void *buffer, size_t size, int flags, struct sockaddr *peer,
                    socklen_t *peer_size, co_deadline deadline)
{
    if (peer && !peer_size)
        return -EINVAL;
    struct msghdr message = {.msg_name = peer,
                             .msg_namelen = peer ? *peer_size : 0,
                             .msg_iov = &(struct iovec){buffer, size},
                             .msg_iovlen = 1};
    ssize_t got = co_recvmsg(fd, &message, flags, deadline);
    if (got >= 0 && peer)
        *peer_size = message.msg_namelen;
    return got;
}

ssize_t co_sendto(int fd, const void *buffer, size_t size, int flags, const struct sockaddr *peer,
                  socklen_t peer_size, co_deadline deadline)
{
    struct msghdr message = {.msg_name = (void *)peer,
                             .msg_namelen = peer ? peer_size : 0,
                             .msg_iov = &(struct iovec){(void *)buffer, size},
                             .msg_iovlen = 1};
    return co_sendmsg(fd, &message, flags, deadline);
}
