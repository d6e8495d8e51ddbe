/* Writing the whole of a vector. */
#pragma once

#include "io/transfer.h"

/* Repeats cogo_io_transfer until all is written, and returns 0, or else an error. `done` receives
 * the number of bytes either way. The vector is valid, and is left as it is. */
int cogo_io_write_all(struct io_call *call, const struct iovec *vector, int count, int flags,
                      size_t *done);
