/* Waiting for descriptors to become ready.
 *
 *   watch_open, once
 *   watch_sample; try the operation, or poll without waiting
 *   watch_prepare; wait_begin; queue any other waiters; cogo_watch_park; and round again
 *
 * Events are edges, so one that comes between the try and the park would be lost. The sample
 * catches it: a watch is queued only if no event has been counted since. Any wake-up may be
 * spurious. A task waits in a reactor; a plain thread polls for itself.
 *
 * Of the calls that compete for what an event brings, such as accepts, the event wakes only one
 * (sync/grouped_queue.h). Unless that call's next try finds nothing, it calls watch_wake_next. */
#pragma once

#include "io/descriptor.h"
#include "sched/thread_wait.h"

#include <sys/epoll.h>

/* An unseen close drops the registration unnoticed, so each watch checks it once. */
enum registration_trust { TRUST_FOR_NOW, TRUST_EXPIRED, TRUST_CHECKED };

/* May lie in a shared stack; its waiter may not. */
struct watch {
    struct descriptor *entry;
    struct cogo_waiter *waiter; /* the caller sets this, and the waiter's outcome */
    uint64_t sample;
    uint32_t generation;
    uint32_t events; /* epoll's, which are also poll's */
    enum registration_trust trust;
    bool on_own_thread; /* its task is pinned, and closes it before it goes on */
    /* Set by a caller that waits for EPOLLIN or for EPOLLOUT, if a try that finds nothing shows
     * that no other such call would find anything. Its waiter's data is then the queue's. */
    bool is_exclusive;
    bool owes_wake;
    bool had_poll_thread; /* when it was last queued */
};

/* Returns 0, -EBADF or -ENOMEM. */
static inline int watch_open(struct watch *watch, int fd, uint32_t events)
{
    int error = cogo_descriptor_get(fd, &watch->entry);
    if (error)
        return error;
    watch->generation = descriptor_begin_call(watch->entry);
    watch->events = events;
    watch->on_own_thread = watch->is_exclusive = watch->owes_wake = false;
    watch->trust = load_relaxed(&cogo_descriptors_are_tracked) ? TRUST_FOR_NOW : TRUST_EXPIRED;
    return 0;
}

static inline bool watch_is_closed(const struct watch *watch)
{
    return descriptor_generation(watch->entry) != watch->generation;
}

static inline uint64_t watch_edges(const struct watch *watch)
{
    /* Acquire, twice: keeps the try after it. Edges are counted under the entry's lock. */
    uint64_t edges = 0;
    if (watch->events != EPOLLOUT)
        edges += atomic_load_explicit(&watch->entry->edges[READING], memory_order_acquire);
    if (watch->events & EPOLLOUT)
        edges += atomic_load_explicit(&watch->entry->edges[WRITING], memory_order_acquire);
    return edges;
}

static inline void watch_sample(struct watch *watch)
{
    watch->sample = watch_edges(watch);
}

/* Returns 0 or a negative errno value. */
static inline int watch_prepare(co_task *self)
{
    return self->kind == TASK_THREAD ? cogo_thread_prepare_polling(self) : 0;
}

/* Queues the watches, parks, and withdraws them. Returns as cogo_wait_park does, or an error of
 * epoll_ctl; a closed descriptor gives its watch's outcome. A file that epoll does not take, being
 * always ready for all that it supports, never ends the wait. */
int cogo_watch_park(co_task *self, struct watch *watches, size_t count, int64_t deadline);
int cogo_watch_park_one(co_task *self, struct watch *watch, int64_t deadline);

void cogo_watch_wake_next(co_task *self, struct watch *watch);

static inline void watch_wake_next(co_task *self, struct watch *watch)
{
    if (unlikely(watch->owes_wake))
        cogo_watch_wake_next(self, watch);
}

/* The first of those steps alone, for one watch. If it returns false the watch is not queued, and
 * the caller ends its own wait with *outcome. */
bool cogo_watch_enqueue(co_task *self, struct watch *watch, int *outcome);
