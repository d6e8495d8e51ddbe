#include "io/reactor.h"

#include "base/sys.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

enum { ROOM_FOR_DESCRIPTORS = 1 << 16, LOOKAHEAD = 16 };

#define ALWAYS_REPORTED (POLLERR | POLLHUP)
#define READ_EVENTS (POLLIN | POLLPRI | POLLRDHUP)

int cogo_reactor_register(struct reactor *reactor, struct descriptor *entry, enum registration how,
                          uint32_t interest)
{
    uint8_t kind = load_relaxed(&entry->kind);
    if (kind == KIND_UNKNOWN ||
        (kind == KIND_STREAM && load_relaxed(&entry->device) == DEVICE_OTHER))
        cogo_poller_expect_signals(reactor);
    int error = cogo_poller_register(reactor, entry->fd, how, interest, entry->reactor != NULL);
    if (error)
        return error;
    entry->reactor = reactor;
    entry->interest = interest;
    return 0;
}

void cogo_reactor_unregister(struct descriptor *entry)
{
    if (entry->reactor)
        cogo_poller_remove(entry->reactor, entry->fd);
    entry->reactor = NULL;
}

struct accept_ring **cogo_reactor_ring(struct reactor *reactor)
{
    return (struct accept_ring **)cogo_poller_user_data(reactor);
}

void cogo_reactor_forget(struct reactor *reactor)
{
    cogo_ring_free(*cogo_reactor_ring(reactor));
    cogo_poller_free(reactor);
}

/* Each time that the kernel doubles the descriptor table of a process with threads, it waits for a
 * grace period, which holds an accept loop up for 10 ms and more. A fork copies only as much of the
 * table as is in use. Only the hooks keep select(getdtablesize(), ...) from overrunning its sets
 * once the table has grown. */
void cogo_make_room_for_descriptors(void)
{
    struct rlimit limit;
    if (!cogo_descriptors_are_tracked || getrlimit(RLIMIT_NOFILE, &limit))
        return;
    rlim_t room = limit.rlim_cur < ROOM_FOR_DESCRIPTORS ? limit.rlim_cur : ROOM_FOR_DESCRIPTORS;
    long any = sys(SYS_eventfd2, 0, EFD_CLOEXEC);
    if (any < 0)
        return;
    long last = sys(SYS_fcntl, any, F_DUPFD_CLOEXEC, room - 1);
    if (last >= 0)
        sys(SYS_close, last);
    sys(SYS_close, any);
}

/* A local executor's tasks may still be waiting. They wake, and register again. */
static void evict(struct descriptor *entry, void *reactor)
{
    struct task_list claimed = {0};
    spin_lock(&entry->lock);
    if (entry->reactor == reactor) {
        entry->reactor = NULL;
        descriptor_claim_all(entry, &claimed);
    }
    spin_unlock(&entry->lock);
    cogo_wait_wake_all(claimed);
}

/* The visit also waits out a plain thread that is closing a descriptor. */
static void close_reactor(struct reactor *reactor)
{
    if (cogo_poller_is_open(reactor))
        cogo_descriptors_visit(evict, reactor);
    cogo_reactor_forget(reactor);
}

static void count_edge(_Atomic uint64_t *edges)
{
    /* Release: pairs with watch_edges, so that whoever samples the edge sees `eventful` too. */
    atomic_store_explicit(edges, load_relaxed(edges) + 1, memory_order_release);
}

static void claim_waiters(struct descriptor *entry, uint32_t events, struct task_list *claimed)
{
    if (events & (ALWAYS_REPORTED | POLLRDHUP | POLLPRI))
        store_relaxed(&entry->eventful, true);
    spin_lock(&entry->lock);
    if (events & (ALWAYS_REPORTED | READ_EVENTS))
        count_edge(&entry->edges[READING]);
    if (events & (ALWAYS_REPORTED | POLLOUT))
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
    /* An exclusive waiter wants either to read or to write. */
    groupq_claim_each(&entry->exclusive_waiters,
                      events & ALWAYS_REPORTED ? POLLIN | POLLOUT : (int)events, claimed);
    spin_unlock(&entry->lock);
}

/* A glance without the lock. The waiter is most likely the one in its task's record. */
UNSANITIZED static void prefetch_waiter(const struct descriptor *entry)
{
    const struct cogo_waiter *waiter = __atomic_load_n(&entry->exclusive_waiters, __ATOMIC_RELAXED);
    if (waiter)
        task_prefetch_record(container_of(waiter, co_task, waiter));
}

/* An event left over from the number's last file only makes somebody try again. */
static void dispatch(const struct poll_batch *batch)
{
    struct task_list claimed = {0};
    /* Entries and records are cold, so several are asked for before the first is needed. */
    struct descriptor *ahead[LOOKAHEAD];
    for (unsigned i = 0, count = (unsigned)batch->count; i < count; i += LOOKAHEAD) {
        const struct poll_event *events = &batch->events[i];
        unsigned some = count - i < LOOKAHEAD ? count - i : LOOKAHEAD;
        for (unsigned k = 0; k < some; k++) {
            ahead[k] = cogo_descriptor_find(events[k].fd);
            if (ahead[k]) {
                __builtin_prefetch(ahead[k], 1);
                __builtin_prefetch(&ahead[k]->exclusive_waiters, 1);
            }
        }
        for (unsigned k = 0; k < some; k++)
            if (ahead[k])
                prefetch_waiter(ahead[k]);
        for (unsigned k = 0; k < some; k++)
            if (ahead[k])
                claim_waiters(ahead[k], events[k].events, &claimed);
    }
    cogo_wait_wake_after_events(claimed);
}

const struct event_handler cogo_descriptor_events = {.dispatch = dispatch, .close = close_reactor};
