/* Regular files, which are always ready and yet may wait for the disk. */
#pragma once

#include "io/retry.h"

#include <sys/uio.h>

/* As preadv2 or pwritev2, by the call's direction; an offset of -1 is the file's own. What would
 * wait goes to the blocking pool, and once it has begun neither deadline nor cancellation ends it.
 */
long cogo_file_transfer(struct io_call *call, const struct iovec *vector, int count,
                        int64_t offset);
