/* A wait queue from which an event wakes a few waiters, however many there are.
 *
 * Waiters that want the same thing form a group, and an event wakes only the group's oldest. That
 * one then owes the group a wake-up: unless it finds nothing to do and waits again, it wakes the
 * next. Tasks that are pinned to different workers are in different groups, so a worker that is
 * held up delays only its own. So are tasks of different priorities, so that none waits for one of
 * a lower class to get its turn.
 *
 * The queue holds the first waiter of each group, whose `data` is the queue of the others. All of
 * it is under the lock of the object that owns the queue. */
#pragma once

#include "sched/operations.h"
#include "sched/wait.h"

/* A waiter's flags. Those below GROUP_CLASS are the owner's, and say what the waiter wants. */
enum {
    GROUP_CLASS = 1 << 11, /* times the task's priority class */
    GROUP_MARK = 1 << 14,  /* also the owner's, but makes no difference to the group */
    GROUP_FIRST = 1 << 15,
    GROUP_PLACE = 1 << 16, /* times 0 for any worker, or a worker's index plus 1 */
    GROUP_ALONE = 1 << 30,
};

/* The group of the caller, for a wait for `wanted`. Nobody may depend on a plain thread or a libco
 * coroutine, which the program can keep from running. */
static inline int group_of(const co_task *self, int wanted)
{
    if (unlikely(self->kind == TASK_THREAD || on_local_executor()))
        return wanted | GROUP_ALONE;
    return wanted + self->priority * GROUP_CLASS +
           (task_is_pinned(self) ? (executor_index(current_executor()) + 1) * GROUP_PLACE : 0);
}

static inline struct cogo_waiter *groupq_first(struct cogo_waiter *queue, int group)
{
    struct cogo_waiter *first = group & GROUP_ALONE ? NULL : queue;
    while (first && (first->flags ^ group) & ~(GROUP_MARK | GROUP_FIRST))
        first = first->next == queue ? NULL : first->next;
    return first;
}

static inline void groupq_lead(struct cogo_waiter **queue, struct cogo_waiter *waiter,
                               struct cogo_waiter *others)
{
    waiter->flags |= GROUP_FIRST;
    waiter->data = others;
    waitq_push(queue, waiter);
}

/* Adds the waiter at the end of its group. Returns whether it is the only one. */
static inline bool groupq_push(struct cogo_waiter **queue, struct cogo_waiter *waiter, int group)
{
    struct cogo_waiter *first = groupq_first(*queue, group);
    waiter->flags = group;
    if (likely(!first)) {
        groupq_lead(queue, waiter, NULL);
        return true;
    }
    struct cogo_waiter *others = first->data;
    waitq_push(&others, waiter);
    first->data = others;
    return false;
}

/* The waiter that was first loses its mark, so only the first ever has one. */
static inline void groupq_push_first(struct cogo_waiter **queue, struct cogo_waiter *waiter,
                                     int group)
{
    struct cogo_waiter *second = groupq_first(*queue, group);
    struct cogo_waiter *others = second ? second->data : NULL;
    if (second) {
        waitq_remove(queue, second);
        second->flags &= ~(GROUP_FIRST | GROUP_MARK);
        waitq_push(&others, second);
    }
    waiter->flags = group;
    groupq_lead(queue, waiter, second);
}

/* Does nothing if the waiter is off the queue already. */
static inline void groupq_remove(struct cogo_waiter **queue, struct cogo_waiter *waiter)
{
    if (!waiter->next)
        return;
    struct cogo_waiter *first =
        waiter->flags & GROUP_FIRST ? waiter : groupq_first(*queue, waiter->flags);
    struct cogo_waiter *others = first->data;
    if (waiter != first) {
        waitq_remove(&others, waiter);
        first->data = others;
        return;
    }
    waitq_remove(queue, waiter);
    struct cogo_waiter *heir = others;
    if (unlikely(heir)) {
        waitq_remove(&others, heir);
        groupq_lead(queue, heir, others);
    }
}

/* Removes and claims the oldest waiter that can be claimed in the group that `first` leads, or in
 * none if that is NULL. */
static inline void groupq_claim_one(struct cogo_waiter **queue, struct cogo_waiter *first,
                                    struct task_list *claimed)
{
    for (struct cogo_waiter *next; first; first = next) {
        next = first->data;
        groupq_remove(queue, first);
        if (wait_claim(first->task, first->outcome)) {
            task_list_push(claimed, first->task);
            return;
        }
    }
}

/* The same for each group that wants any of `wanted`. */
static inline void groupq_claim_each(struct cogo_waiter **queue, int wanted,
                                     struct task_list *claimed)
{
    /* A group that is served goes to the end of the queue, behind the last one to look at. */
    struct cogo_waiter *last = *queue ? (*queue)->previous : NULL;
    for (struct cogo_waiter *first = *queue, *next; first; first = next) {
        next = first == last ? NULL : first->next;
        if (first->flags & wanted)
            groupq_claim_one(queue, first, claimed);
    }
}

static inline void groupq_claim_all(struct cogo_waiter **queue, struct task_list *claimed)
{
    while (*queue)
        groupq_claim_one(queue, *queue, claimed);
}
