/* Calls that run on the blocking pool to their end, whatever the caller's limit. Without a thread
 * or memory for that they block the worker, which is better than failing. */
#pragma once

#include "hooks/hook.h"

/* Runs fn on a copy of `request`, which is copied back afterwards. Returns what fn does. */
long cogo_offload(co_task *self, long (*fn)(void *request), void *request, size_t size,
                  bool independent);

/* A system call on a descriptor that waits only for the disk, and whose arguments are numbers. */
long cogo_offload_disk_call(co_task *self, long number, int fd, long a, long b, long c);
