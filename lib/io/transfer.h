/* Reading and writing any kind of descriptor without blocking, and without touching O_NONBLOCK. */
#pragma once

#include "io/retry.h"

#include <sys/uio.h>

/* As readv or writev on a thread, by the call's direction, except that a write to a socket or a
 * stream returns once it has moved anything. `flags` are added to those of a socket's send. */
long cogo_io_transfer(struct io_call *call, const struct iovec *vector, int count, int flags);
