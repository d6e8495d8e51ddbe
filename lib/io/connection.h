/* Accepting and connecting, which have no flag to keep one call from blocking. */
#pragma once

#include "io/retry.h"

#include <sys/socket.h>

/* As accept4. The call's direction is READING. */
int cogo_io_accept(struct io_call *call, struct sockaddr *peer, socklen_t *size, int flags);

/* As connect. The call's direction is WRITING. */
int cogo_io_connect(struct io_call *call, const struct sockaddr *peer, socklen_t size);
