/* Calls that run on the blocking pool to their end, whatever the caller's limit. Without a thread
 * or memory for that they block the worker, which is better than failing. */
#pragma once

#include "hooks/hook.h"

/* Runs fn on a copy of `request`, which is copied back afterwards. Returns what fn does. */
long cogo_offload(co_task *self, long (*fn)(void *request), void *request, size_t size,
                  bool independent);
