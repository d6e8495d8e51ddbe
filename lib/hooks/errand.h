/* Running a call that may never return, and that must not be left running once nobody waits for it,
 * as it would take a lock or meet a FIFO's other end. The pool cannot stop a call; an errand has a
 * thread of its own, which is cancelled. */
#pragma once

#include "sched/wait.h"

/* Returns a result or a negative errno value. It waits only at a cancellation point. */
typedef long (*errand_fn)(const void *request, const char *text);

/* Runs `fn` on copies of `request` and `text`, which may be NULL, and returns its result, or
 * -ECANCELED, -ETIMEDOUT, -ENOMEM or -EAGAIN. */
long cogo_errand(co_task *self, enum wait_reason reason, errand_fn fn, const void *request,
                 size_t size, const char *text);

/* A system call that libc makes no cancellation point of, as one. Returns as sys() does. */
long cogo_errand_syscall(long number, long a, long b, long c);
