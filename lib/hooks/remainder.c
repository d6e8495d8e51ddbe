#include "hooks/remainder.h"

#include "base/sys.h"
#include "io/device.h"
#include "io/message.h"
#include "io/transfer.h"

#include <string.h>
#include <sys/ioctl.h>

/* The most that the kernel moves in one call. */
enum { LONGEST_TRANSFER = 0x7ffff000 };

enum { PARTS_IN_A_STEP = 8 };

static size_t message_size(const struct msghdr *message)
{
    size_t size = vector_size(message->msg_iov, message->msg_iovlen);
    return size < LONGEST_TRANSFER ? size : LONGEST_TRANSFER;
}

struct step {
    struct msghdr message;
    struct iovec parts[PARTS_IN_A_STEP];
    int flags;
};

/* Points the step at what follows `done` bytes, without changing the caller's vector: the rest of
 * a part that has been begun goes with copies of the next few. */
static void aim(struct step *step, const struct msghdr *whole, size_t done)
{
    size_t index = 0;
    while (done >= whole->msg_iov[index].iov_len)
        done -= whole->msg_iov[index++].iov_len;
    struct iovec *next = &whole->msg_iov[index];
    step->message = (struct msghdr){.msg_iov = next, .msg_iovlen = whole->msg_iovlen - index};
    if (!done)
        return;
    if (step->message.msg_iovlen > PARTS_IN_A_STEP)
        step->message.msg_iovlen = PARTS_IN_A_STEP;
    step->message.msg_iov = memcpy(step->parts, next, step->message.msg_iovlen * sizeof *next);
    step->parts[0] = (struct iovec){(char *)next->iov_base + done, next->iov_len - done};
}

/* Whether urgent data is the next thing in the stream. */
static bool is_at_mark(struct io_call *call)
{
    int at_mark = 0;
    return !sys(SYS_ioctl, io_fd(call), SIOCATMARK, &at_mark) && at_mark;
}

/* A call takes the socket's error with it, and the program's next call is the one to get it. Only a
 * unix socket drops the error. */
static long attempt_step(struct io_call *call, void *arg)
{
    struct step *step = arg;
    bool writing = io_direction(call) == WRITING;
    int events = cogo_io_poll(call, writing ? POLLOUT : POLLIN);
    int queued = 0;
    if (events & POLLERR && events & POLLHUP &&
        (writing || sys(SYS_ioctl, io_fd(call), FIONREAD, &queued) || !queued) &&
        cogo_socket_option(io_fd(call), SO_DOMAIN) != AF_UNIX)
        return 0;
    /* A unix socket takes more long before it polls as writable. */
    if (writing && !events && load_relaxed(&call->watch.entry->kind) != KIND_SOCKET)
        return -EAGAIN;
    /* A read that has got something stops at urgent data. */
    if (!writing && is_at_mark(call))
        return 0;
    return sys(writing ? SYS_sendmsg : SYS_recvmsg, io_fd(call), &step->message,
               step->flags | MSG_DONTWAIT);
}

static long take_step(struct libc_call *call, struct step *step)
{
    /* A peer that keeps up would otherwise let one call hold the worker for ever. */
    wait_spend_budget();
    long moved = call_admit(call);
    if (moved)
        return moved;
    moved = call_kind(call) != KIND_STREAM ? cogo_io_retry(&call->io, attempt_step, step)
                                           : cogo_io_transfer(&call->io, step->message.msg_iov,
                                                              (int)step->message.msg_iovlen, 0);
    return moved < 0 ? cogo_call_result(call, moved) : moved;
}

long cogo_send_remainder(struct libc_call *call, const struct msghdr *message, int flags, long sent)
{
    if (sent <= 0)
        return cogo_call_result(call, sent);
    size_t size = message_size(message);
    if ((size_t)sent >= size || flags & MSG_DONTWAIT || call_kind(call) == KIND_FILE)
        return sent;
    /* Each system call with MSG_ZEROCOPY gets a completion of its own, so the rest is copied. */
    flags = (flags & ~(MSG_FASTOPEN | MSG_ZEROCOPY)) | MSG_NOSIGNAL;
    struct step step;
    for (long moved = 1; moved > 0 && (size_t)sent<size; sent += moved> 0 ? moved : 0) {
        /* Only TCP counts all of a call's waits against one timeout, and libco never does. */
        if (call->has_timeout && (call_kind(call) != KIND_TCP || call_has_default_timeout(call)))
            call_restart_timeout(call);
        aim(&step, message, (size_t)sent);
        bool is_last = message_size(&step.message) >= size - (size_t)sent;
        step.flags = is_last ? flags : flags & ~(MSG_OOB | MSG_EOR);
        moved = take_step(call, &step);
    }
    return sent;
}

struct peek {
    struct msghdr message;
    int flags;
    size_t wanted;
    long seen;
};

static long attempt_peek(struct io_call *call, void *arg)
{
    struct peek *peek = arg;
    int events = cogo_io_poll(call, POLLRDHUP | POLLPRI);
    /* Urgent data ends a read only if other data comes before it. */
    bool ended = events & (POLLRDHUP | POLLHUP) || (events & POLLPRI && !is_at_mark(call));
    long seen = sys(SYS_recvmsg, io_fd(call), &peek->message, peek->flags | MSG_DONTWAIT);
    if (seen > 0)
        peek->seen = seen;
    return seen > 0 && (size_t)seen < peek->wanted && !ended ? -EAGAIN : seen;
}

/* How many bytes the read must have before it returns. */
static size_t least_to_receive(struct libc_call *call, int flags)
{
    enum descriptor_kind kind = call_kind(call);
    int fd = io_fd(&call->io);
    struct terminal_timing timing;
    if (kind == KIND_STREAM)
        return cogo_terminal_timing(call->io.watch.entry, &timing) && timing.pause ? timing.least
                                                                                   : 0;
    if (kind == KIND_FILE || flags & (MSG_DONTWAIT | MSG_OOB) || reads_error_queue(fd, flags) ||
        !(flags & MSG_WAITALL || load_relaxed(&cogo_low_water_is_used)))
        return 0;
    if (kind != KIND_TCP && (flags & MSG_PEEK || cogo_socket_option(fd, SO_TYPE) != SOCK_STREAM))
        return 0;
    int low_water = flags & MSG_WAITALL ? LONGEST_TRANSFER : cogo_socket_option(fd, SO_RCVLOWAT);
    return low_water > 0 ? (size_t)low_water : 0;
}

/* Descriptors end a read, as they mark a boundary in the stream. They do so even if the message has
 * no room for them. */
static bool brought_descriptors(struct libc_call *call, struct msghdr *message, size_t control_room)
{
    return (control_room && cogo_message_note_descriptors(message)) ||
           (message->msg_flags & MSG_CTRUNC && call_kind(call) == KIND_SOCKET &&
            cogo_socket_option(io_fd(&call->io), SO_PASSCRED) == 0);
}

long cogo_receive_remainder(struct libc_call *call, struct msghdr *message, size_t control_room,
                            int flags, long received)
{
    if (received <= 0)
        received = cogo_call_result(call, received);
    if (received < 0 || brought_descriptors(call, message, control_room) || !received)
        return received;
    size_t size = message_size(message);
    size_t wanted = (size_t)received < size ? least_to_receive(call, flags) : 0;
    wanted = wanted < size ? wanted : size;
    if ((size_t)received >= wanted)
        return received;
    if (flags & MSG_PEEK) {
        struct peek peek = {{.msg_iov = message->msg_iov, .msg_iovlen = message->msg_iovlen},
                            flags,
                            wanted,
                            received};
        /* What is too little for this call may be enough for another. */
        call->io.watch.is_exclusive = false;
        cogo_call_result(call, cogo_io_retry(&call->io, attempt_peek, &peek));
        return peek.seen;
    }
    struct step step = {.flags = flags};
    while ((size_t)received < wanted) {
        /* A terminal's timeout runs between one byte and the next. */
        call->zero_on_timeout = call_kind(call) == KIND_STREAM;
        if (call->zero_on_timeout)
            call_restart_timeout(call);
        aim(&step, message, (size_t)received);
        step.message.msg_control = message->msg_control;
        step.message.msg_controllen = control_room;
        long moved = take_step(call, &step);
        if (moved <= 0)
            break;
        received += moved;
        message->msg_flags |= step.message.msg_flags;
        if (step.message.msg_controllen)
            message->msg_controllen = step.message.msg_controllen;
        if (brought_descriptors(call, &step.message, control_room))
            break;
    }
    return received;
}

long cogo_call_transfer_remainder(struct libc_call *call, const struct iovec *vector, int count,
                                  int flags, long moved)
{
    struct msghdr message = {.msg_iov = (struct iovec *)vector, .msg_iovlen = (size_t)count};
    return io_direction(&call->io) == READING
               ? cogo_receive_remainder(call, &message, 0, flags, moved)
               : cogo_send_remainder(call, &message, flags, moved);
}

long cogo_call_transfer(struct libc_call *call, const struct iovec *vector, int count, int flags)
{
    /* Only recvmsg tells whether descriptors have ended a read below its low-water mark. */
    if (unlikely(load_relaxed(&cogo_low_water_is_used)) && io_direction(&call->io) == READING &&
        call_kind(call) == KIND_SOCKET && vector_size(vector, (size_t)count)) {
        struct msghdr message = {.msg_iov = (struct iovec *)vector, .msg_iovlen = (size_t)count};
        return cogo_receive_remainder(call, &message, 0, 0,
                                      cogo_io_message(&call->io, &message, 0));
    }
    long moved = cogo_io_transfer(&call->io, vector, count, flags);
    if (likely(count == 1 && moved == (long)vector->iov_len && moved >= 0))
        return moved;
    return cogo_call_transfer_remainder(call, vector, count, flags, moved);
}
