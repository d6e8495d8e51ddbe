/* Reading and writing any kind of descriptor without blocking, and without touching O_NONBLOCK. */
#pragma once

#include "base/sanitizer.h"
#include "base/sys.h"
#include "io/retry.h"

#include <sys/socket.h>
#include <sys/uio.h>

/* As readv or writev on a thread, by the call's direction, except that a write to a socket or a
 * stream returns once it has moved anything. `flags` are added to those of a socket's send. */
long cogo_io_transfer(struct io_call *call, const struct iovec *vector, int count, int flags);

/* A short read empties a TCP socket, and whatever arrives later makes an edge, so until the next
 * one a read could only give EAGAIN. That stops holding once there is an end, an error or urgent
 * data to stop short at. A plain thread has no reactor to count edges for it. */
static inline bool watch_is_known_empty(const struct watch *watch)
{
    return load_relaxed(&watch->entry->drained_at) == watch->sample + 1 &&
           !load_relaxed(&watch->entry->eventful) && watch->trust == TRUST_FOR_NOW;
}

static inline bool is_known_empty(const struct io_call *call)
{
    return watch_is_known_empty(&call->watch) && call->self->kind != TASK_THREAD;
}

/* Saves a read the try that would find nothing. Returns 0 to go on and try, or the call's error.
 * Only cancellation, a signal and libco's co_resume end the call here: the try decides all else. */
ALWAYS_INLINE long wait_while_known_empty(struct io_call *call)
{
    watch_sample(&call->watch);
    if (!is_known_empty(call))
        return 0;
    call->guessing = true;
    long outcome = cogo_io_wait(call);
    call->guessing = false;
    return outcome == -ECANCELED || outcome == -EINTR ? outcome : 0;
}

struct buffer_transfer {
    struct iovec buffer;
    enum direction direction;
    int flags;
};

/* An io_attempt that moves one buffer on a socket. */
ALWAYS_INLINE long attempt_socket(struct io_call *call, void *buffer_transfer)
{
    const struct buffer_transfer *it = buffer_transfer;
    struct descriptor *entry = call->watch.entry;
    long moved = sys(it->direction == READING ? SYS_recvfrom : SYS_sendto, entry->fd,
                     it->buffer.iov_base, it->buffer.iov_len, it->flags | MSG_DONTWAIT);
    if (it->direction == READING && moved > 0 && (size_t)moved < it->buffer.iov_len &&
        load_relaxed(&entry->kind) == KIND_TCP)
        store_relaxed(&entry->drained_at, call->watch.sample + 1);
    return moved;
}

long cogo_io_transfer_after(struct io_call *call, struct iovec buffer, int flags, long error);

/* As cogo_io_transfer, for one buffer. On a TCP socket the first try is made in the caller's own
 * frame, which saves a busy server several calls and cold lines of stack for each request. */
ALWAYS_INLINE long io_transfer_buffer(struct io_call *call, enum direction direction,
                                      struct iovec buffer, int flags)
{
    if (unlikely(load_relaxed(&call->watch.entry->kind) != KIND_TCP || !buffer.iov_len) ||
        sanitizer_active())
        return cogo_io_transfer(call, &(struct iovec){buffer.iov_base, buffer.iov_len}, 1, flags);
    long moved = direction == READING ? wait_while_known_empty(call) : 0;
    if (unlikely(moved))
        return moved;
    moved = io_try(call, attempt_socket, &(struct buffer_transfer){buffer, direction, flags});
    return likely(moved >= 0) ? moved : cogo_io_transfer_after(call, buffer, flags, moved);
}
