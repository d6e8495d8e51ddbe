#include "io/watch.h"

#include "base/memory.h"
#include "io/lifetime.h"
#include "io/poll_threads.h"
#include "io/reactor.h"
#include "io/retry.h"
#include "sched/operations.h"

/* Checks fall on multiples of this, from one to two of them after the wait began, so that many
 * idle connections cost one wake-up. */
#define CHECK_PERIOD (INT64_C(1) << 28)

enum { QUEUED, READY, STRAYS_TO_MOVE = 3, POLLED_ON_STACK = 8 };

/* Where a worker's task should have the descriptor registered. It follows a task that has settled
 * on another worker, unless others wait for it where it is. */
static struct reactor *choose_reactor(struct descriptor *entry, bool pinned)
{
    struct reactor *home = home_reactor();
    if (!entry->reactor || cogo_poller_is_unattended(entry->reactor))
        return home;
    if (entry->reactor == home || home != own_reactor() || descriptor_has_waiters(entry)) {
        entry->strays = 0;
        return entry->reactor;
    }
    return pinned || ++entry->strays >= STRAYS_TO_MOVE ? home : entry->reactor;
}

/* The registration has vanished, so the number was closed and reused unseen. The caller is taken
 * to mean the new file, and the other waiters the old one. */
static void adopt_new_file(struct watch *watch, struct task_list *claimed)
{
    uint64_t use =
        atomic_fetch_add_explicit(&watch->entry->use, USE_GENERATION, memory_order_relaxed);
    if (use / USE_GENERATION == watch->generation)
        watch->generation++;
    cogo_descriptor_forget_file(watch->entry, claimed);
}

/* Readers want every sign that more than data has arrived: see drained_at. */
static uint32_t interest_of(const struct watch *watch)
{
    return watch->events & EPOLLIN ? watch->events | EPOLLRDHUP | EPOLLPRI : watch->events;
}

static int register_with(struct reactor *reactor, struct watch *watch, struct task_list *claimed)
{
    struct descriptor *entry = watch->entry;
    uint32_t wanted = interest_of(watch);
    uint32_t interest = entry->reactor ? entry->interest | wanted : wanted;
    if (reactor != entry->reactor) {
        cogo_reactor_unregister(entry);
        entry->strays = 0;
    }
    bool known = entry->reactor != NULL;
    bool complete = known && interest == entry->interest;
    if (complete && watch->trust != TRUST_EXPIRED)
        return 0;
    /* A unix socket that is full gives no event when it is shut down, so its writer goes on
     * checking. */
    bool is_blind = watch->events == EPOLLOUT && load_relaxed(&entry->kind) == KIND_SOCKET;
    watch->trust = is_blind ? TRUST_FOR_NOW : TRUST_CHECKED;
    int error = cogo_reactor_register(reactor, entry, REGISTER_NEW, interest);
    if (!error && known)
        adopt_new_file(watch, claimed);
    if (error == -EEXIST)
        error = complete ? 0 : cogo_reactor_register(reactor, entry, REGISTER_CHANGE, interest);
    /* It is an epoll that the kernel will not nest. */
    entry->needs_poll_thread = error == -EINVAL || error == -ELOOP;
    return error == -EPERM || entry->needs_poll_thread ? 0 : error;
}

/* Regular files are always ready for reading and writing. Their other events may be of the kind
 * that a poll consumes. */
static COLD void choose_poll_thread_for_file(struct descriptor *entry)
{
    enum descriptor_kind kind = load_relaxed(&entry->kind);
    if ((kind == KIND_UNKNOWN ? cogo_io_classify(entry) : kind) == KIND_FILE && !entry->reactor)
        entry->needs_poll_thread = true;
}

/* For a descriptor that the caller's own reactor does not have. */
static NOINLINE int register_elsewhere(co_task *self, struct watch *watch,
                                       struct task_list *claimed)
{
    struct descriptor *entry = watch->entry;
    struct reactor *own = own_reactor();
    if (unlikely(!(watch->events & (EPOLLIN | EPOLLOUT))))
        choose_poll_thread_for_file(entry);
    if (unlikely(entry->needs_poll_thread))
        return 0;
    if (!cogo_poller_is_unattended(own))
        return register_with(watch->on_own_thread ? own
                                                  : choose_reactor(entry, task_is_pinned(self)),
                             watch, claimed);
    if (!entry->reactor || !descriptor_has_waiters(entry))
        return register_with(own, watch, claimed);
    /* Two threads wait. Either may leave its loop, so a worker watches for both if there is one. */
    struct reactor *attended = cogo_worker_reactor_hold();
    bool moves = attended && cogo_poller_is_unattended(entry->reactor);
    int error = register_with(moves ? attended : entry->reactor, watch, claimed);
    cogo_worker_reactor_release();
    return error;
}

ALWAYS_INLINE int ensure_registered(co_task *self, struct watch *watch, struct task_list *claimed)
{
    struct descriptor *entry = watch->entry;
    if (unlikely(entry->reactor != own_reactor()))
        return register_elsewhere(self, watch, claimed);
    entry->strays = 0;
    if (likely(!(interest_of(watch) & ~entry->interest) && watch->trust != TRUST_EXPIRED))
        return 0;
    return register_with(entry->reactor, watch, claimed);
}

ALWAYS_INLINE void withdraw(struct watch *watch)
{
    struct descriptor *entry = watch->entry;
    spin_lock(&entry->lock);
    if (watch->is_exclusive)
        groupq_remove(&entry->exclusive_waiters, watch->waiter);
    else
        waitq_remove(&entry->waiters, watch->waiter);
    watch->owes_wake = watch->is_exclusive && entry->exclusive_waiters;
    spin_unlock(&entry->lock);
    if (unlikely(watch->had_poll_thread))
        cogo_poll_threads_update(entry);
}

void cogo_watch_wake_next(co_task *self, struct watch *watch)
{
    struct cogo_waiter **queue = &watch->entry->exclusive_waiters;
    struct task_list claimed = {0};
    watch->owes_wake = false;
    spin_lock(&watch->entry->lock);
    groupq_claim_one(queue, groupq_first(*queue, group_of(self, (int)watch->events)), &claimed);
    spin_unlock(&watch->entry->lock);
    cogo_wait_wake_all(claimed);
}

/* Returns QUEUED, READY or a negative errno value. */
ALWAYS_INLINE int enqueue(co_task *self, struct watch *watch)
{
    struct descriptor *entry = watch->entry;
    struct task_list claimed = {0};
    watch->waiter->task = self;
    watch->waiter->flags = (int)watch->events;
    spin_lock(&entry->lock);
    int result = watch_is_closed(watch) || watch_edges(watch) != watch->sample ? READY : QUEUED;
    if (result == QUEUED && self->kind != TASK_THREAD)
        result = ensure_registered(self, watch, &claimed);
    if (result == QUEUED && watch->is_exclusive)
        groupq_push(&entry->exclusive_waiters, watch->waiter, group_of(self, (int)watch->events));
    else if (result == QUEUED)
        waitq_push(&entry->waiters, watch->waiter);
    watch->had_poll_thread = entry->needs_poll_thread;
    spin_unlock(&entry->lock);
    if (unlikely(claimed.first))
        cogo_wait_wake_all(claimed);
    if (unlikely(watch->had_poll_thread) && result == QUEUED && self->kind != TASK_THREAD &&
        (result = cogo_poll_threads_update(entry)))
        withdraw(watch);
    return result;
}

bool cogo_watch_enqueue(co_task *self, struct watch *watch, int *outcome)
{
    int result = enqueue(self, watch);
    *outcome = result < 0 ? result : watch->waiter->outcome;
    return result == QUEUED;
}

static NOINLINE int park_thread(co_task *self, struct watch *watches, size_t count,
                                int64_t deadline)
{
    struct pollfd few_descriptors[POLLED_ON_STACK + 1];
    int few_outcomes[POLLED_ON_STACK] = {0};
    struct pollfd *descriptors = few_descriptors;
    int *outcomes = few_outcomes;
    if (count > POLLED_ON_STACK) {
        descriptors = cogo_alloc((count + 1) * (sizeof *descriptors + sizeof *outcomes));
        if (!descriptors)
            return cogo_wait_abandon(self, -ENOMEM);
        outcomes = (int *)(descriptors + count + 1);
    }
    for (size_t i = 0; i < count; i++) {
        descriptors[i] = (struct pollfd){watches[i].entry->fd, (short)watches[i].events, 0};
        outcomes[i] = watches[i].waiter->outcome;
    }
    int outcome = cogo_thread_park_polling(self, descriptors, outcomes, count, deadline);
    if (descriptors != few_descriptors)
        cogo_free(descriptors);
    return outcome;
}

ALWAYS_INLINE int park_task(co_task *self, struct watch *watches, size_t count, int64_t deadline)
{
    struct watch *doubted = watches;
    while (doubted < watches + count && doubted->trust != TRUST_FOR_NOW)
        doubted++;
    int64_t check = (recent_time() / CHECK_PERIOD + 2) * CHECK_PERIOD;
    if (doubted == watches + count || deadline <= check)
        return cogo_wait_park(self, deadline);
    int outcome = cogo_wait_park(self, check);
    if (outcome != -ETIMEDOUT && outcome != -ENOMEM)
        return outcome;
    for (struct watch *watch = doubted; watch < watches + count; watch++)
        if (watch->trust == TRUST_FOR_NOW)
            watch->trust = TRUST_EXPIRED;
    return doubted->waiter->outcome;
}

ALWAYS_INLINE int park(co_task *self, struct watch *watches, size_t count, int64_t deadline)
{
    size_t queued = 0;
    int result = QUEUED;
    while (queued < count && (result = enqueue(self, &watches[queued])) == QUEUED)
        queued++;

    int outcome;
    if (result != QUEUED)
        outcome = cogo_wait_abandon(self, result < 0 ? result : watches[queued].waiter->outcome);
    else if (self->kind == TASK_THREAD)
        outcome = park_thread(self, watches, count, deadline);
    else
        outcome = park_task(self, watches, count, deadline);

    if (self->kind == TASK_THREAD)
        cogo_thread_end_polling(self);
    for (struct watch *watch = watches; watch < watches + queued; watch++)
        withdraw(watch);
    return outcome;
}

int cogo_watch_park(co_task *self, struct watch *watches, size_t count, int64_t deadline)
{
    return park(self, watches, count, deadline);
}

int cogo_watch_park_one(co_task *self, struct watch *watch, int64_t deadline)
{
    return park(self, watch, 1, deadline);
}
