/* Running code that blocks its thread, without holding up a worker. */
#ifndef COGO_BLOCKING_H
#define COGO_BLOCKING_H

#include <cogo/task.h>

/** Runs fn(arg) on a thread of the blocking pool, parks until it returns, and stores its value in
 * `result`, which may be NULL. fn begins with the caller's floating-point modes. On a plain thread,
 * fn runs in place. `arg` must not lie in a shared stack.
 *
 * The pool grows as needed, so calls may wait for each other. At co_config.pool_threads, or when
 * the system has no more threads, a call waits its turn. The pool's threads block all signals and
 * end after a second of idleness. A thread or a process that fn starts gets the caller's signal
 * mask, with the changes that fn has made to its own. With cogo-core only fork gives the caller's.
 *
 * A caller that is already cancelled gets -ECANCELED, and fn does not run. Otherwise it is always
 * waited for, whatever cancellation and limits say, so `arg` may be the caller's local. Returns 0,
 * -ECANCELED, -EINVAL, -ENOMEM, or -EAGAIN if no thread can be started and none is at work. */
CO_API int co_blocking_call(co_fn fn, void *arg, void **result);

#endif
