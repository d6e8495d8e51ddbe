/* poll and the epoll waits. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/epolls.h"
#include "hooks/fortify.h"
#include "hooks/readiness.h"
#include "sched/local_executor.h"

#include <sys/epoll.h>

HOOK_FILE(polls);

static int64_t deadline_after_ms(int milliseconds)
{
    struct timespec timeout = to_timespec(milliseconds * MILLISECOND);
    return deadline_after(milliseconds < 0 ? NULL : &timeout);
}

static long poll_in_task(co_task *self, struct pollfd *descriptors, nfds_t count, int64_t deadline,
                         const sigset_t *mask)
{
    if (count && !descriptors)
        return -EFAULT;
    struct readiness readiness = {
        .look = cogo_look_by_polling, .descriptors = descriptors, .count = count, .mask = mask};
    long ready = cogo_await_readiness(self, &readiness, deadline);
    /* This is libco's co_resume, which has ended the wait. */
    if (ready == -EINTR && !mask && !readiness.interrupted)
        return 0;
    if (ready != -EBADF)
        return ready;
    ready = 0;
    for (nfds_t i = 0; i < count; i++)
        ready += descriptors[i].revents != 0;
    return ready;
}

long cogo_poll_in_task(co_task *self, struct pollfd *descriptors, nfds_t count, int milliseconds)
{
    uint64_t turn = current_turn();
    long ready = poll_in_task(self, descriptors, count, deadline_after_ms(milliseconds), NULL);
    /* Programs written for libco count on every poll that may wait to give the others a turn. */
    if (in_libco_coroutine() && ready > 0 && milliseconds && current_turn() == turn)
        cogo_executor_give_way(self);
    return ready;
}

HOOK int poll(struct pollfd *descriptors, nfds_t count, int milliseconds)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(poll)(descriptors, count, milliseconds);
    return (int)hook_end(self, cogo_poll_in_task(self, descriptors, count, milliseconds));
}

HOOK int __poll_chk(struct pollfd *descriptors, nfds_t count, int milliseconds, size_t room)
{
    check_room(count, room / sizeof *descriptors);
    return poll(descriptors, count, milliseconds);
}

HOOK int ppoll(struct pollfd *descriptors, nfds_t count, const struct timespec *timeout,
               const sigset_t *mask)
{
    co_task *self = !timeout || timespec_is_valid(timeout) ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(ppoll)(descriptors, count, timeout, mask);
    int64_t deadline = deadline_after(timeout);
    return (int)hook_end(self, poll_in_task(self, descriptors, count, deadline, mask));
}

HOOK int __ppoll_chk(struct pollfd *descriptors, nfds_t count, const struct timespec *timeout,
                     const sigset_t *mask, size_t room)
{
    check_room(count, room / sizeof *descriptors);
    return ppoll(descriptors, count, timeout, mask);
}

struct collection {
    struct readiness readiness;
    struct epoll_event *events;
    int room;
};

static long collect(struct readiness *readiness)
{
    struct collection *collection = container_of(readiness, struct collection, readiness);
    long count =
        sys(SYS_epoll_pwait, readiness->descriptors->fd, collection->events, collection->room, 0);
    /* With no timeout epoll would not look for signals. */
    if (count || !readiness->mask)
        return count;
    return cogo_look_by_polling(&(struct readiness){.mask = readiness->mask});
}

static int epoll_in_task(co_task *self, int fd, struct epoll_event *events, int room,
                         int64_t deadline, const sigset_t *mask)
{
    if (unlikely(cogo_epoll_cannot_be_polled(fd)) && !mask)
        return (int)hook_end(self, cogo_epoll_wait_on_thread(self, fd, events, room, deadline));
    struct collection collection = {
        .readiness = {.look = collect,
                      .descriptors = &(struct pollfd){.fd = fd, .events = POLLIN},
                      .count = 1,
                      .takes_events = true,
                      .mask = deadline > 0 ? mask : NULL},
        .events = events,
        .room = room};
    return (int)hook_end(self, cogo_await_readiness(self, &collection.readiness, deadline));
}

HOOK int epoll_wait(int fd, struct epoll_event *events, int room, int milliseconds)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(epoll_wait)(fd, events, room, milliseconds);
    return epoll_in_task(self, fd, events, room, deadline_after_ms(milliseconds), NULL);
}

HOOK int epoll_pwait(int fd, struct epoll_event *events, int room, int milliseconds,
                     const sigset_t *mask)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(epoll_pwait)(fd, events, room, milliseconds, mask);
    return epoll_in_task(self, fd, events, room, deadline_after_ms(milliseconds), mask);
}

#if __GLIBC_PREREQ(2, 35)
HOOK int epoll_pwait2(int fd, struct epoll_event *events, int room, const struct timespec *timeout,
                      const sigset_t *mask)
{
    co_task *self = !timeout || timespec_is_valid(timeout) ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(epoll_pwait2)(fd, events, room, timeout, mask);
    return epoll_in_task(self, fd, events, room, deadline_after(timeout), mask);
}
#endif
