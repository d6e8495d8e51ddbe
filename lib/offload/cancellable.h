/* A wait that may never end, and that must not go on once nobody wants it, as it would then take a
 * lock or meet a FIFO's other end. It gets a thread of its own, which can be cancelled. */
#pragma once

#include "offload/offload.h"

/* For offload.c. Returns 0 if the job has left its result, or else an error. */
int cogo_cancellable_run(co_task *self, const struct job *job, int64_t deadline, long *result);
