/* recv and send, in all their forms. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/fortify.h"
#include "hooks/remainder.h"
#include "io/message.h"

#include <limits.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

HOOK_FILE(messages);

static int begin(struct libc_call *call, int fd, enum direction direction, int flags)
{
    int error = cogo_call_open(call, fd, direction);
    if (error)
        return error;
    bool out_of_band =
        reads_error_queue(fd, flags) || (flags & MSG_OOB && call_kind(call) == KIND_TCP);
    if (flags & MSG_DONTWAIT || (direction == READING && out_of_band))
        cogo_call_never_wait(call);
    return call_admit(call);
}

/* `flags` points at that argument of the attempt. */
static long receive(struct libc_call *call, struct plain_attempt *attempt, long *flags)
{
    long received = cogo_io_retry(&call->io, cogo_attempt_plainly, attempt);
    if (likely(received != CALL_SHUT_DOWN))
        return received;
    *flags &= ~MSG_DONTWAIT;
    return cogo_io_retry(&call->io, cogo_attempt_plainly, attempt);
}

static long receive_message(struct libc_call *call, struct msghdr *message, int flags)
{
    size_t control_room = message->msg_control ? message->msg_controllen : 0;
    struct plain_attempt attempt = {SYS_recvmsg, {(long)message, flags | MSG_DONTWAIT}};
    long received = receive(call, &attempt, &attempt.arguments[1]);
    return cogo_receive_remainder(call, message, control_room, flags, received);
}

/* Whether a read may have to go on after its first bytes. */
static bool may_have_minimum(int flags)
{
    return flags & MSG_WAITALL || load_relaxed(&cogo_low_water_is_used);
}

static long receive_from(int fd, void *buffer, size_t size, int flags, struct sockaddr *peer,
                         socklen_t *peer_size)
{
    struct libc_call call;
    struct iovec part = {buffer, size};
    int error = begin(&call, fd, READING, flags);
    if (error)
        return error;
    /* This is read, which knows when a connection has nothing to give. */
    if (!(flags & ~MSG_NOSIGNAL) && !peer && (ssize_t)size > 0 && call_kind(&call) == KIND_TCP)
        return call_transfer_buffer(&call, READING, part, 0);
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    /* Only recvmsg tells whether descriptors have ended the read. */
    if (may_have_minimum(flags) && (ssize_t)size > 0 && (!peer || peer_size)) {
        message.msg_name = peer;
        bool is_negative = peer && (int)*peer_size < 0;
        message.msg_namelen = peer && !is_negative ? *peer_size : 0;
        long received = receive_message(&call, &message, flags);
        if (is_negative && received >= 0)
            return -EINVAL;
        if (peer && received >= 0)
            *peer_size = message.msg_namelen;
        return received;
    }
    struct plain_attempt attempt = {
        SYS_recvfrom,
        {(long)buffer, (long)size, flags | MSG_DONTWAIT, (long)peer, (long)peer_size}};
    long received = receive(&call, &attempt, &attempt.arguments[2]);
    return cogo_receive_remainder(&call, &message, 0, flags, received);
}

HOOK ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return UNLESS_BROKEN(fd, REAL(recv)(fd, buffer, size, flags));
    return hook_end(self, receive_from(fd, buffer, size, flags, NULL, NULL));
}

HOOK ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags)
{
    check_room(size, room);
    return recv(fd, buffer, size, flags);
}

HOOK ssize_t recvfrom(int fd, void *buffer, size_t size, int flags, __SOCKADDR_ARG peer,
                      socklen_t *peer_size)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return UNLESS_BROKEN(fd, REAL(recvfrom)(fd, buffer, size, flags, peer, peer_size));
    return hook_end(self, receive_from(fd, buffer, size, flags, peer.__sockaddr__, peer_size));
}

HOOK ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                            __SOCKADDR_ARG peer, socklen_t *peer_size)
{
    check_room(size, room);
    return recvfrom(fd, buffer, size, flags, peer, peer_size);
}

static void note_passed(struct msghdr *message)
{
    if (message->msg_control && descriptors_are_in_use() && hook_may_enter_runtime())
        cogo_message_note_descriptors(message);
}

static long receive_one(int fd, struct msghdr *message, int flags)
{
    struct libc_call call;
    int error = begin(&call, fd, READING, flags);
    return error ? error : receive_message(&call, message, flags);
}

HOOK ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    co_task *self = message ? hook_begin_interruptible() : NULL;
    if (self)
        return hook_end(self, receive_one(fd, message, flags));
    ssize_t received = UNLESS_BROKEN(fd, REAL(recvmsg)(fd, message, flags));
    if (received >= 0 && message)
        note_passed(message);
    return received;
}

struct batch {
    struct mmsghdr *messages;
    unsigned count, done;
    int flags;
    int64_t deadline;
    bool is_stream; /* each message may then have a remainder, so they are received one by one */
    bool has_tried;
    bool is_shut_down;
    int unreadable; /* bytes that FIONREAD counted when there was nothing to receive */
};

static int queued_bytes(struct io_call *call)
{
    int queued = 0;
    sys(SYS_ioctl, io_fd(call), FIONREAD, &queued);
    return queued;
}

/* A unix socket counts an urgent byte too, and some kernels go on counting one that they have
 * dropped. */
static bool has_data(struct io_call *call, const struct batch *batch, int events)
{
    bool counts_urgent = events & POLLPRI && load_relaxed(&call->watch.entry->kind) != KIND_TCP &&
                         !cogo_socket_option(io_fd(call), SO_OOBINLINE);
    return queued_bytes(call) > batch->unreadable + counts_urgent;
}

/* An error that comes after some messages is the next call's. A stream gives its data first. */
static bool is_at_error(struct io_call *call, const struct batch *batch)
{
    if (!batch->done || reads_error_queue(io_fd(call), batch->flags))
        return false;
    int events = cogo_io_poll(call, POLLPRI);
    return events & POLLERR && !(batch->is_stream && has_data(call, batch, events));
}

/* recvmmsg begins by looking for an error, which the program's call does only once. */
static long receive_next_of_stream(struct io_call *call, struct batch *batch, int flags)
{
    struct mmsghdr *next = batch->messages + batch->done;
    int before = batch->done ? queued_bytes(call) : 0;
    long received = sys(SYS_recvmsg, io_fd(call), &next->msg_hdr, flags & ~MSG_WAITFORONE);
    if (received == -EAGAIN)
        batch->unreadable = before ? (int)earlier(before, queued_bytes(call)) : 0;
    if (received < 0)
        return received;
    next->msg_len = (unsigned)received;
    return 1;
}

static long attempt_receiving_batch(struct io_call *call, void *arg)
{
    struct batch *batch = arg;
    if (is_at_error(call, batch))
        return 0;
    struct mmsghdr *next = batch->messages + batch->done;
    int flags = batch->flags | (batch->is_shut_down ? 0 : MSG_DONTWAIT);
    if (batch->is_stream && batch->has_tried)
        return receive_next_of_stream(call, batch, flags);
    batch->has_tried = true;
    struct timespec left =
        batch->deadline == NEVER ? (struct timespec){0} : time_until(batch->deadline);
    return sys(SYS_recvmmsg, io_fd(call), next, batch->is_stream ? 1 : batch->count - batch->done,
               flags, batch->deadline == NEVER ? NULL : &left);
}

/* Returns the number of messages that it has added, or an error. */
static long receive_more(struct libc_call *call, struct batch *batch)
{
    struct mmsghdr *next = batch->messages + batch->done;
    size_t control_room =
        batch->is_stream && next->msg_hdr.msg_control ? next->msg_hdr.msg_controllen : 0;
    long received = cogo_io_retry(&call->io, attempt_receiving_batch, batch);
    batch->is_shut_down = received == CALL_SHUT_DOWN;
    if (batch->is_shut_down)
        received = cogo_io_retry(&call->io, attempt_receiving_batch, batch);
    if (received > 0 && batch->is_stream && next)
        next->msg_len = (unsigned)cogo_receive_remainder(
            call, &next->msg_hdr, control_room, batch->flags & ~MSG_WAITFORONE, next->msg_len);
    return received;
}

/* Like the kernel, this looks at the timeout only after a message. */
static long receive_batch(int fd, struct batch batch, struct timespec *timeout)
{
    struct libc_call call;
    long received = begin(&call, fd, READING, batch.flags);
    if (received)
        return received;
    batch.is_stream =
        batch.count && batch.messages &&
        (call_kind(&call) == KIND_TCP ||
         (may_have_minimum(batch.flags) && cogo_socket_option(fd, SO_TYPE) == SOCK_STREAM));
    while ((received = receive_more(&call, &batch)) > 0) {
        batch.done += (unsigned)received;
        if (batch.done == batch.count || deadline_has_passed(batch.deadline) ||
            batch.messages[batch.done - 1].msg_hdr.msg_flags & MSG_OOB)
            break;
        if (batch.flags & (MSG_WAITFORONE | MSG_DONTWAIT)) {
            if (!batch.is_stream)
                break;
            batch.flags |= MSG_DONTWAIT;
            cogo_call_never_wait(&call);
        }
        if (!batch.is_stream && batch.done == (unsigned)received)
            batch.is_stream = cogo_socket_option(fd, SO_TYPE) == SOCK_STREAM;
        call_restart_timeout(&call);
    }
    if (batch.done && timeout)
        *timeout = time_until(batch.deadline);
    return batch.done ? batch.done : cogo_call_result(&call, received);
}

HOOK int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                  struct timespec *timeout)
{
    co_task *self = !timeout || timespec_is_valid(timeout) ? hook_begin_interruptible() : NULL;
    int received;
    if (self) {
        struct batch batch = {messages, count, .flags = flags, .deadline = deadline_after(timeout)};
        received = (int)hook_end(self, receive_batch(fd, batch, timeout));
    } else {
        received = REAL(recvmmsg)(fd, messages, count, flags, timeout);
    }
    for (int i = 0; i < received; i++)
        note_passed(&messages[i].msg_hdr);
    return received;
}

struct sending {
    struct plain_attempt attempt;
    const struct msghdr *message; /* read only once the kernel has accepted it */
};

static long attempt_sending(struct io_call *call, void *arg)
{
    struct sending *sending = arg;
    sending->attempt.arguments[sending->attempt.number == SYS_sendmsg ? 1 : 2] |= call->send_flags;
    return message_sending_result(sending->message, cogo_attempt_plainly(call, &sending->attempt));
}

static long send_all(int fd, struct sending *sending, int flags)
{
    struct libc_call call;
    int error = begin(&call, fd, WRITING, flags);
    if (error)
        return error;
    long sent = cogo_io_retry(&call.io, attempt_sending, sending);
    return cogo_send_remainder(&call, sending->message, flags, sent);
}

static long send_to(int fd, const void *buffer, size_t size, int flags, const struct sockaddr *peer,
                    socklen_t peer_size)
{
    struct msghdr message = {.msg_name = (void *)peer,
                             .msg_namelen = peer_size,
                             .msg_iov = &(struct iovec){(void *)buffer, size},
                             .msg_iovlen = 1};
    struct sending sending = {
        {SYS_sendto, {(long)buffer, (long)size, flags | MSG_DONTWAIT, (long)peer, peer_size}},
        &message};
    return send_all(fd, &sending, flags);
}

HOOK ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return UNLESS_BROKEN(fd, REAL(send)(fd, buffer, size, flags));
    return hook_end(self, send_to(fd, buffer, size, flags, NULL, 0));
}

HOOK ssize_t sendto(int fd, const void *buffer, size_t size, int flags, __CONST_SOCKADDR_ARG peer,
                    socklen_t peer_size)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return UNLESS_BROKEN(fd, REAL(sendto)(fd, buffer, size, flags, peer, peer_size));
    return hook_end(self, send_to(fd, buffer, size, flags, peer.__sockaddr__, peer_size));
}

HOOK ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return UNLESS_BROKEN(fd, REAL(sendmsg)(fd, message, flags));
    struct sending sending = {{SYS_sendmsg, {(long)message, flags | MSG_DONTWAIT}}, message};
    return hook_end(self, send_all(fd, &sending, flags));
}

/* The kernel does not say why a batch has stopped short, and drops the error. One that the network
 * has reported would not come a second time, so a UDP socket is asked whether it is full. */
static bool has_stopped_at_error(struct libc_call *call)
{
    return cogo_socket_option(io_fd(&call->io), SO_PROTOCOL) == IPPROTO_UDP &&
           io_is_ready(&call->io);
}

static long send_batch(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    struct libc_call call;
    long sent = begin(&call, fd, WRITING, flags);
    unsigned done = 0;
    while (sent >= 0 && done < count) {
        struct sending sending = {
            {SYS_sendmmsg, {(long)(messages + done), count - done, flags | MSG_DONTWAIT}},
            &messages[done].msg_hdr};
        sent = cogo_io_retry(&call.io, attempt_sending, &sending);
        if (sent <= 0)
            break;
        done += (unsigned)sent;
        /* On a stream the kernel stops after a message of which it has sent only a part. */
        struct mmsghdr *last = &messages[done - 1];
        last->msg_len = (unsigned)cogo_send_remainder(&call, &last->msg_hdr, flags, last->msg_len);
        if (last->msg_len < vector_size(last->msg_hdr.msg_iov, last->msg_hdr.msg_iovlen))
            break;
        if (done < count && has_stopped_at_error(&call))
            break;
        /* If it stopped at an error, that has raised its signal already. */
        flags |= MSG_NOSIGNAL;
        call_restart_timeout(&call);
    }
    /* The kernel takes the error that has ended a wait, even if it then reports a count. */
    if (!done || sent == -EPIPE)
        sent = cogo_call_result(&call, sent);
    return done ? done : sent;
}

HOOK int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    co_task *self = count && messages ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(sendmmsg)(fd, messages, count, flags);
    return (int)hook_end(self, send_batch(fd, messages, count < IOV_MAX ? count : IOV_MAX, flags));
}
