#include "io/message.h"

#include "base/sys.h"
#include "io/lifetime.h"
#include "io/sanitizer.h"

#include <cogo/io.h>

#include <string.h>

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
    return reading ? moved : message_sending_result(exchange->message, moved);
}

bool cogo_message_note_descriptors(struct msghdr *message)
{
    bool any = false;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            cogo_descriptor_created(fd, KIND_UNKNOWN);
        }
        any = true;
    }
    return any;
}

long cogo_io_message(struct io_call *call, struct msghdr *message, int flags)
{
    long moved = cogo_io_retry(call, attempt_message, &(struct exchange){message, flags});
    if (sanitizer_active() && moved > 0 && !(flags & MSG_TRUNC))
        cogo_io_note_buffers(message->msg_iov, message->msg_iovlen, (size_t)moved,
                             io_direction(call) == READING);
    if (moved >= 0 && io_direction(call) == READING)
        cogo_message_note_descriptors(message);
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
