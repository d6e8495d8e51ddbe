/* Waiting for signals and for child processes. */
#ifndef COGO_PROCESS_H
#define COGO_PROCESS_H

#include <cogo/deadline.h>

#include <sys/types.h>

/** A subscription to some signals. */
typedef struct co_signals co_signals;

/** Subscribes to `count` signals. From now on each of them that arrives is kept for
 * co_signals_wait, in place of its usual action or handler, whichever thread the kernel picks and
 * whether or not threads block it. Every subscription gets its own copy. As with any handler, a
 * signal may end a plain thread's poll or sleep with EINTR. In a child process the signals have
 * their earlier actions, and the subscription can only be closed.
 *
 * Returns 0, -ENOMEM, -EMFILE, or -EINVAL for no signals, one that cannot be caught, or SIGSEGV,
 * SIGBUS, SIGFPE or SIGILL. */
CO_API int co_signals_open(co_signals **signals, const int *numbers, size_t count);

/** Takes a signal that has arrived and returns its number, or gives -ETIMEDOUT or -ECANCELED.
 * Repeats of a signal that has not been taken yet count as one. Of several waiters one gets it. */
CO_API int co_signals_wait(co_signals *signals, co_deadline deadline);

/** A descriptor that is readable when a signal may have arrived, for a select or a poll. Follow up
 * with co_signals_wait and CO_NOWAIT; do not read or close it. It counts as the program's, so
 * closefrom would. */
CO_API int co_signals_fd(const co_signals *signals);

/** Ends a subscription that nobody is waiting on. A signal's earlier action comes back when its
 * last subscription ends. NULL is ignored. */
CO_API void co_signals_close(co_signals *signals);

/** Waits for the child process `pid` to end, reaps it, and stores its status as waitpid does,
 * unless `status` is NULL. It uses neither SIGCHLD nor a thread. Returns 0, -ECHILD if that is no
 * child or has been reaped, or -EINVAL unless `pid` is above 0. After -ETIMEDOUT, -ECANCELED or
 * -EMFILE the child is left as it was. */
CO_API int co_child_wait(pid_t pid, int *status, co_deadline deadline);

#endif
