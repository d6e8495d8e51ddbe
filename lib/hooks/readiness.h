/* The loop behind poll, select, epoll and the waits for a signal: look without waiting, park until
 * a descriptor has an event or a signal is pending, and look again. The kernel's own call does the
 * looking, so the results are its own. */
#pragma once

#include "hooks/hook.h"

#include "hooks/interruption.h"
#include "io/watch_set.h"
#include "signals/signal_mask.h"

#include <signal.h>

struct readiness {
    /* Returns 0 if there is nothing yet, or else the call's result. */
    long (*look)(struct readiness *readiness);
    struct pollfd *descriptors;
    size_t count;
    /* A look takes events away from the one descriptor, so must never reach its number's next file.
     */
    bool takes_events;
    const sigset_t *mask;    /* the call's, or NULL: a signal that only this admits ends the wait */
    const sigset_t *signals; /* that the call itself waits for, or NULL */
    bool interrupted;        /* set by the wait, if a cancellation or a limit has reached it */
    struct signal_listening listening; /* set by the wait, if signals can end it */
};

/* Returns the first result of a look, or 0 at the deadline. If descriptors are closed meanwhile it
 * gives them POLLNVAL and returns -EBADF. */
long cogo_await_readiness(co_task *self, struct readiness *readiness, int64_t deadline);

/* The inside of poll, for a task that is pinned as in a hook. */
long cogo_poll_in_task(co_task *self, struct pollfd *descriptors, nfds_t count, int milliseconds);

/* A look by ppoll, under the mask. */
long cogo_look_by_polling(struct readiness *readiness);
