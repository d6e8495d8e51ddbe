/* Waiting without a stack until one descriptor may be ready. Of the watch, the task keeps only the
 * entry, in `awaited`, and the generation, in its waiter's data. */
#include "io/retry.h"
#include "sched/wait.h"

#include <cogo/io.h>
#include <cogo/stackless.h>

static int conclude(co_task *task, int outcome)
{
    struct descriptor *entry = (struct descriptor *)load_relaxed(&task->awaited);
    spin_lock(&entry->lock);
    waitq_remove(&entry->waiters, &task->waiter);
    spin_unlock(&entry->lock);
    return !outcome && descriptor_generation(entry) != (uintptr_t)task->waiter.data ? -EBADF
                                                                                    : outcome;
}

int co_suspend_ready(int fd, int events, co_deadline deadline, co_fn next, void *arg)
{
    if (events != POLLIN && events != POLLOUT)
        return -EINVAL;
    if (!stackless_is_possible(next)) {
        int ready = co_wait_ready(fd, events, deadline);
        return ready < 0 ? ready : 0;
    }
    struct io_call call;
    int error = cogo_io_begin(&call, fd, events == POLLIN ? READING : WRITING, deadline);
    if (error)
        return error;
    struct watch *watch = &call.watch;
    watch_sample(watch);
    int ready = cogo_io_poll(&call, events);
    if (ready & POLLNVAL || watch_is_closed(watch))
        return -EBADF;
    if (ready || deadline_has_passed(call.deadline))
        return ready ? 0 : -ETIMEDOUT;

    /* Nothing would be left to check the registration later, so it is checked now. */
    watch->trust = TRUST_EXPIRED;
    watch->is_exclusive = false;
    watch->waiter = &call.self->waiter;
    watch->waiter->outcome = 0;
    stackless_prepare(call.self, next, arg);
    wait_begin(call.self, call.reason, watch->entry, true);
    int refusal;
    if (!cogo_watch_enqueue(call.self, watch, &refusal) && wait_claim(call.self, refusal))
        cogo_wait_wake(call.self);
    watch->waiter->data = (void *)(uintptr_t)watch->generation;
    cogo_stackless_park(call.self, call.deadline, conclude);
}
