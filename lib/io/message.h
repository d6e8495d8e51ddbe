/* Sending and receiving on a socket, with flags, addresses and control data. */
#pragma once

#include "io/retry.h"

#include <sys/socket.h>

/* One recvmsg or sendmsg, by the call's direction, that waits until it has moved something. It does
 * not honour MSG_WAITALL. Descriptors that it receives are noted as created. */
long cogo_io_message(struct io_call *call, struct msghdr *message, int flags);

/* Tells the table of the descriptors that a message has brought. Returns whether there are any. */
bool cogo_message_note_descriptors(struct msghdr *message);

/* For an attempt to return. The kernel gives no event for room at a unix socket that the sender is
 * not connected to. */
static inline long message_sending_result(const struct msghdr *message, long sent)
{
    if (sent != -EAGAIN || !message->msg_namelen)
        return sent;
    const struct sockaddr *peer = message->msg_name;
    return peer && peer->sa_family == AF_UNIX ? IO_NO_EVENT : sent;
}
