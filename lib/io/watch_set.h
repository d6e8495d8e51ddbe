/* Waiting for any of several descriptors, as co_select, poll, select and the epoll waits do.
 *
 *   cogo_watch_set_new, and cogo_watch_set_add for each descriptor
 *   watch_set_sample; ask the kernel what is ready, without waiting
 *   wait_begin; watch_set_park; and round again
 *
 * A wake-up is only a hint. The kernel's answer decides, and io/watch.h says why none is lost. */
#pragma once

#include "io/watch.h"

#include <signal.h>

/* One block of the heap, which cogo_free releases. The three arrays run in parallel. */
struct watch_set {
    size_t count;
    struct cogo_waiter *waiters; /* the caller may set their outcomes and data, which begin as 0 */
    struct pollfd *polled;       /* for cogo_poll_now */
    struct watch watches[];
};

/* Returns an empty set with room for that many descriptors, or NULL if memory is short. */
struct watch_set *cogo_watch_set_new(size_t room);

/* `events` are poll's. Returns the new watch's waiter through `waiter` and 0, or -EBADF or -ENOMEM.
 */
int cogo_watch_set_add(struct watch_set *set, int fd, int events, struct cogo_waiter **waiter);

static inline void watch_set_sample(struct watch_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        watch_sample(&set->watches[i]);
}

/* Returns as cogo_watch_park does. */
static inline int watch_set_park(co_task *self, struct watch_set *set, int64_t deadline)
{
    return cogo_watch_park(self, set->watches, set->count, deadline);
}

/* As ppoll with a timeout of zero. Only a signal that `mask` admits can give -EINTR. */
long cogo_poll_now(struct pollfd *descriptors, size_t count, const sigset_t *mask);
