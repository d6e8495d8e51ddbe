#include "io/reactor.h"

#include "base/internal_fd.h"
#include "base/memory.h"
#include "base/sanitizer.h"
#include "base/sys.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

enum { INTERRUPT = -1, ROOM_FOR_DESCRIPTORS = 1 << 16 };

#define ALWAYS_REPORTED (EPOLLERR | EPOLLHUP)
#define READ_EVENTS (EPOLLIN | EPOLLPRI | EPOLLRDHUP)

struct reactor {
    struct internal_fd epoll;
    struct internal_fd doorbell; /* an eventfd; each write is an edge, so it is never read */
    struct accept_ring *ring;
    _Atomic int registered;
    _Atomic bool lacks_pwait2;
};

static int control(struct reactor *reactor, int operation, int fd, struct epoll_event *event)
{
    struct held_number epoll = internal_fd_hold(&reactor->epoll);
    int error = (int)sys(SYS_epoll_ctl, epoll.fd, operation, fd, event);
    internal_fd_release(&reactor->epoll, epoll);
    return error;
}

int cogo_reactor_register(struct reactor *reactor, struct descriptor *entry, int operation,
                          uint32_t interest)
{
    struct epoll_event event = {.events = interest | EPOLLET, .data.fd = entry->fd};
    int error = control(reactor, operation, entry->fd, &event);
    if (error)
        return error;
    if (!entry->reactor)
        atomic_fetch_add_explicit(&reactor->registered, 1, memory_order_relaxed);
    entry->reactor = reactor;
    entry->interest = interest;
    return 0;
}

void cogo_reactor_unregister(struct descriptor *entry)
{
    if (!entry->reactor)
        return;
    control(entry->reactor, EPOLL_CTL_DEL, entry->fd, NULL);
    atomic_fetch_sub_explicit(&entry->reactor->registered, 1, memory_order_relaxed);
    entry->reactor = NULL;
}

struct accept_ring **cogo_reactor_ring(struct reactor *reactor)
{
    return &reactor->ring;
}

void cogo_reactor_forget(struct reactor *reactor)
{
    cogo_ring_free(reactor->ring);
    cogo_internal_fd_close(&reactor->epoll);
    cogo_internal_fd_close(&reactor->doorbell);
    cogo_free(reactor);
}

/* Each time that the kernel doubles the descriptor table of a process with threads, it waits for a
 * grace period, which holds an accept loop up for 10 ms and more. So the table is grown once,
 * before the workers start. A fork copies only as much of it as is in use.
 * Only with the hooks, which keep select(getdtablesize(), ...) from then overrunning its sets. */
static void make_room_for_descriptors(int any)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit))
        return;
    rlim_t room = limit.rlim_cur < ROOM_FOR_DESCRIPTORS ? limit.rlim_cur : ROOM_FOR_DESCRIPTORS;
    long last = sys(SYS_fcntl, any, F_DUPFD_CLOEXEC, room - 1);
    if (last >= 0)
        sys(SYS_close, last);
}

static int open_reactor(struct reactor **opened)
{
    struct reactor *reactor = cogo_alloc_aligned(sizeof *reactor);
    if (!reactor)
        return -ENOMEM;
    /* Valgrind 3.19 lacks it too, and would print a warning. */
    store_relaxed(&reactor->lacks_pwait2, cogo_under_valgrind());
    struct internal_fd *doorbell = &reactor->doorbell;
    int error =
        cogo_internal_fd_open(doorbell, sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK), NULL);
    if (!error)
        error =
            cogo_internal_fd_open(&reactor->epoll, sys(SYS_epoll_create1, EPOLL_CLOEXEC), doorbell);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = INTERRUPT};
    if (!error)
        error = control(reactor, EPOLL_CTL_ADD, internal_fd_glance(doorbell), &event);
    if (error) {
        cogo_reactor_forget(reactor);
        return error;
    }
    if (cogo_descriptors_are_tracked)
        make_room_for_descriptors(internal_fd_glance(doorbell));
    *opened = reactor;
    return 0;
}

/* A guest's tasks may still be waiting. They wake, and register again. */
static void evict(struct descriptor *entry, void *reactor)
{
    struct task_list claimed = {0};
    spin_lock(&entry->lock);
    if (entry->reactor == reactor) {
        entry->reactor = NULL;
        waitq_claim_all(&entry->waiters, &claimed);
    }
    spin_unlock(&entry->lock);
    cogo_wait_wake_all(claimed);
}

/* The visit also waits out a plain thread that is closing a descriptor. */
static void close_reactor(struct reactor *reactor)
{
    cogo_descriptors_visit(evict, reactor);
    cogo_reactor_forget(reactor);
}

/* Before Linux 5.11 only ppoll has a timeout finer than a millisecond. */
static long wait_without_pwait2(int epoll, struct timespec *timeout, struct poll_batch *batch)
{
    struct pollfd watched = {.fd = epoll, .events = POLLIN};
    if (sys(SYS_ppoll, &watched, 1, timeout) <= 0)
        return 0;
    return sys(SYS_epoll_pwait, epoll, batch->events, ARRAY_LENGTH(batch->events), 0);
}

static long collect(struct reactor *reactor, int epoll, int64_t deadline, struct poll_batch *batch)
{
    size_t room = ARRAY_LENGTH(batch->events);
    if (deadline <= 0 || deadline == NEVER)
        return sys(SYS_epoll_pwait, epoll, batch->events, room, deadline > 0 ? -1 : 0);
    struct timespec left;
    time_left(deadline, &left);
    if (!load_relaxed(&reactor->lacks_pwait2)) {
        long count = sys(SYS_epoll_pwait2, epoll, batch->events, room, &left);
        if (count != -ENOSYS && count != -EPERM)
            return count;
        store_relaxed(&reactor->lacks_pwait2, true);
    }
    return wait_without_pwait2(epoll, &left, batch);
}

static void wait_for_events(struct reactor *reactor, int64_t deadline, struct poll_batch *batch)
{
    struct held_number epoll = internal_fd_hold(&reactor->epoll);
    long count = collect(reactor, epoll.fd, deadline, batch);
    internal_fd_release(&reactor->epoll, epoll);
    if (count == -EBADF || count == -EINVAL)
        cogo_fatal(NULL, "the program has closed the runtime's epoll descriptor");
    batch->count = count > 0 ? (int)count : 0;
}

static void count_edge(_Atomic uint64_t *edges)
{
    /* Release: pairs with watch_edges, so that whoever samples the edge sees `eventful` too. */
    atomic_store_explicit(edges, load_relaxed(edges) + 1, memory_order_release);
}

static void claim_waiters(struct descriptor *entry, uint32_t events, struct task_list *claimed)
{
    if (events & (ALWAYS_REPORTED | EPOLLRDHUP | EPOLLPRI))
        store_relaxed(&entry->eventful, true);
    spin_lock(&entry->lock);
    if (events & (ALWAYS_REPORTED | READ_EVENTS))
        count_edge(&entry->edges[READING]);
    if (events & (ALWAYS_REPORTED | EPOLLOUT))
        count_edge(&entry->edges[WRITING]);
    struct cogo_waiter *others = NULL;
    for (struct cogo_waiter *waiter; (waiter = entry->waiters);) {
        waitq_remove(&entry->waiters, waiter);
        if (!(events & (ALWAYS_REPORTED | (uint32_t)waiter->flags)))
            waitq_push(&others, waiter);
        else if (wait_claim(waiter->task, waiter->outcome))
            task_list_push(claimed, waiter->task);
    }
    entry->waiters = others;
    spin_unlock(&entry->lock);
}

/* An event left over from the number's last file only makes somebody try again. */
static void dispatch(const struct poll_batch *batch)
{
    struct task_list claimed = {0};
    for (int i = 0; i < batch->count; i++) {
        int fd = batch->events[i].data.fd;
        struct descriptor *entry = fd == INTERRUPT ? NULL : cogo_descriptor_find(fd);
        if (entry)
            claim_waiters(entry, batch->events[i].events, &claimed);
    }
    for (co_task *task; (task = task_list_pop(&claimed));)
        cogo_wait_wake_in_turn(task);
}

static void interrupt(struct reactor *reactor)
{
    cogo_internal_fd_ring(&reactor->doorbell);
}

static int descriptor_if_used(struct reactor *reactor)
{
    return load_relaxed(&reactor->registered) ? internal_fd_glance(&reactor->epoll) : -1;
}

const struct poller cogo_epoll_poller = {
    .open = open_reactor,
    .close = close_reactor,
    .wait = wait_for_events,
    .dispatch = dispatch,
    .interrupt = interrupt,
    .descriptor = descriptor_if_used,
};
