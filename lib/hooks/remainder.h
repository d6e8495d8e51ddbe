/* Finishing a transfer that a thread would have finished inside the kernel. Each function takes the
 * result of the first step and returns that of the whole call: an error after some bytes have moved
 * gives their count. `message` holds the call's vector. */
#pragma once

#include "hooks/call.h"
#include "io/transfer.h"

/* A blocking write sends everything. */
long cogo_send_remainder(struct libc_call *call, const struct msghdr *message, int flags,
                         long sent);

/* A read goes on under MSG_WAITALL, SO_RCVLOWAT and a terminal's VMIN. `control_room` is the size
 * of the message's control buffer. */
long cogo_receive_remainder(struct libc_call *call, struct msghdr *message, size_t control_room,
                            int flags, long received);

/* As readv or writev, on a call that has begun. */
long cogo_call_transfer(struct libc_call *call, const struct iovec *vector, int count, int flags);

/* What that does once the first step has given `moved`. */
long cogo_call_transfer_remainder(struct libc_call *call, const struct iovec *vector, int count,
                                  int flags, long moved);

/* As cogo_call_transfer, for one buffer that is not empty. */
ALWAYS_INLINE long call_transfer_buffer(struct libc_call *call, enum direction direction,
                                        struct iovec buffer, int flags)
{
    long moved = io_transfer_buffer(&call->io, direction, buffer, flags);
    bool may_be_short = direction == READING && !load_relaxed(&cogo_low_water_is_used) &&
                        load_relaxed(&call->io.watch.entry->kind) == KIND_TCP;
    if (likely(moved > 0 && (may_be_short || (size_t)moved == buffer.iov_len)))
        return moved;
    return cogo_call_transfer_remainder(call, &(struct iovec){buffer.iov_base, buffer.iov_len}, 1,
                                        flags, moved);
}

/* Sockets that have no error queue ignore the flag. */
static inline bool reads_error_queue(int fd, int flags)
{
    if (likely(!(flags & MSG_ERRQUEUE)))
        return false;
    int domain = cogo_socket_option(fd, SO_DOMAIN);
    return domain != AF_UNIX && domain != AF_NETLINK;
}

static inline size_t vector_size(const struct iovec *vector, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += vector[i].iov_len;
    return size;
}
