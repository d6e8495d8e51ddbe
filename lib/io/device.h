/* Reading and writing pipes, terminals and the other things of KIND_STREAM without blocking. */
#pragma once

#include "io/retry.h"

#include <sys/uio.h>

/* An attempt: as readv or writev, by the call's direction, or -EAGAIN. */
long cogo_device_transfer(struct io_call *call, const struct iovec *vector, int count);

/* VMIN, and VTIME in nanoseconds. */
struct terminal_timing {
    size_t least;
    int64_t pause;
};

/* Returns false unless the descriptor is a terminal that is not read by lines. */
bool cogo_terminal_timing(struct descriptor *entry, struct terminal_timing *timing);

/* A new descriptor in non-blocking mode for the call's pipe or terminal, or a negative errno value.
 */
long cogo_device_open_again(const struct io_call *call);
