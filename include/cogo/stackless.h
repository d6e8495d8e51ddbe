/* Waiting without a stack, for state machines and for the coroutines of other languages.
 *
 * Each co_suspend_* call is a wait with a continuation. If the call has nothing to wait for, it
 * returns its result as usual. Otherwise it does not return: the task gives up its stack, without
 * unwinding it, and holds only its record while it is parked. When the wait ends, next(arg) runs on
 * a fresh stack as the task's new function, and co_suspend_result gives the result. The task keeps
 * its id, its cancellation, limit, shields and pins, and its task-local values.
 *
 * Nothing that the wait or the continuation uses may lie in the task's stack. A child of a scope
 * that has suspended reports an error with co_scope_fail, as the scope no longer sees its result.
 *
 * A caller that cannot give up its stack waits on it, and the call returns. That is so on a plain
 * thread, on a shared stack, in a generator or a libco coroutine, and whenever `next` is NULL. */
#ifndef COGO_STACKLESS_H
#define COGO_STACKLESS_H

#include <cogo/chan.h>
#include <cogo/task.h>

/** As co_sleep_until, with a continuation. */
CO_API int co_suspend_sleep(co_deadline deadline, co_fn next, void *arg);

/** As co_chan_send, with a continuation. */
CO_API int co_suspend_send(co_chan *chan, const void *item, co_deadline deadline, co_fn next,
                           void *arg);

/** As co_chan_recv, with a continuation. */
CO_API int co_suspend_recv(co_chan *chan, void *item, co_deadline deadline, co_fn next, void *arg);

/** Waits for a task to end, with a continuation, and keeps the handle. The result is 0, -ETIMEDOUT,
 * -ECANCELED, -EDEADLK or -EINVAL. */
CO_API int co_suspend_join(co_task *task, co_deadline deadline, co_fn next, void *arg);

/** Waits for a task to end, whatever cancellation and limits say, with a continuation. It keeps the
 * handle. The result is 0, -EDEADLK or -EINVAL. */
CO_API int co_suspend_until_ended(co_task *task, co_fn next, void *arg);

/** Waits for a channel that carries no items to be closed, whatever cancellation and limits say,
 * with a continuation. It is for work that cannot be withdrawn. The result is -EPIPE, 0 if an item
 * came after all, which is dropped, or -EINVAL. */
CO_API int co_suspend_until_closed(co_chan *chan, co_fn next, void *arg);

/** Waits until a descriptor may be ready for `events`, which is POLLIN or POLLOUT, with a
 * continuation. The result is 0 or an error of co_wait_ready. A result of 0 is only a hint, so call
 * co_tryread, co_trywrite or co_tryaccept, and wait again if that gives -EAGAIN.
 *
 * A descriptor can stay ready and refuse every try, as a socket with an error queue may. So if this
 * keeps returning 0 at once, finish with co_read, co_write or co_accept, which wait for a change.
 */
CO_API int co_suspend_ready(int fd, int events, co_deadline deadline, co_fn next, void *arg);

/** In a continuation, before its first call that can wait: the result of the wait that led to it.
 */
CO_API int co_suspend_result(void);

#endif
