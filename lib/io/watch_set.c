#include "io/watch_set.h"

#include "base/memory.h"
#include "base/sys.h"
#include "base/thread.h"
#include "io/poll_threads.h"

struct watch_set *cogo_watch_set_new(size_t room)
{
    size_t each = sizeof(struct watch) + sizeof(struct cogo_waiter) + sizeof(struct pollfd);
    struct watch_set *set = cogo_alloc(sizeof *set + room * each);
    if (!set)
        return NULL;
    set->count = 0;
    set->waiters = (struct cogo_waiter *)(set->watches + room);
    set->polled = (struct pollfd *)(set->waiters + room);
    return set;
}

static uint32_t epoll_events(int events)
{
    return (events & (POLLIN | POLLRDNORM | POLLRDBAND) ? EPOLLIN : 0) |
           (events & (POLLOUT | POLLWRNORM | POLLWRBAND) ? EPOLLOUT : 0) |
           (uint32_t)(events & (POLLPRI | POLLRDHUP));
}

int cogo_watch_set_add(struct watch_set *set, int fd, int events, struct cogo_waiter **waiter)
{
    size_t slot = set->count;
    int error = watch_open(&set->watches[slot], fd, epoll_events(events));
    if (error)
        return error;
    set->waiters[slot] = (struct cogo_waiter){0};
    set->polled[slot] = (struct pollfd){.fd = fd, .events = (short)events};
    *waiter = set->watches[slot].waiter = &set->waiters[slot];
    set->count++;
    return 0;
}

long cogo_poll_now(struct pollfd *descriptors, size_t count, const sigset_t *mask)
{
    struct timespec zero = {0};
    long ready;
    do
        ready = sys(SYS_ppoll, descriptors, count, &zero, mask, KERNEL_SIGSET_SIZE);
    while (ready == -EINTR && !mask);
    for (size_t i = 0;
         unlikely(load_relaxed(&cogo_events_were_consumed)) && ready >= 0 && i < count; i++) {
        int events = take_consumed_events(descriptors[i].fd) & (descriptors[i].events | POLLERR);
        ready += events && !descriptors[i].revents;
        descriptors[i].revents = (short)(descriptors[i].revents | events);
    }
    return ready;
}
