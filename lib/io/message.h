/* Sending and receiving on a socket, with flags, addresses and control data. */
#pragma once

#include "io/retry.h"

#include <sys/socket.h>

/* One recvmsg or sendmsg, by the call's direction, that waits until it has moved something. It does
 * not honour MSG_WAITALL. Descriptors that it receives are noted as created. */
long cogo_io_message(struct io_call *call, struct msghdr *message, int flags);
