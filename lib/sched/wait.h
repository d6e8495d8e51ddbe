/* The one way to wait, for tasks and plain threads alike.
 *
 *   co_task *self = wait_gate();            spend budget; fail if cancelled
 *   lock the object; try the operation
 *   wait_begin(self, ...);                  from here on the wait can be claimed
 *   waitq_push(&object->waiters, waiter);   as many waiters as there are objects
 *   unlock the object
 *   outcome = cogo_wait_park(self, wait_deadline(self, deadline));
 *   withdraw each waiter that was not the claimed one, under its object's lock
 *
 * An event, the deadline and cancellation race to claim the wait with one CAS. The winner must
 * wake the task exactly once, and every wait_begin must be followed by a park. A waiter is claimed
 * only under its object's lock, and withdrawn before the next wait begins, so a claim is never
 * stale. The winner unlocks before it wakes, and the woken task does not touch the object again,
 * so the object may be freed as soon as the wait returns. */
#pragma once

#include "sched/shared_stack.h"
#include "sched/task.h"

enum wait_reason {
    WAIT_SLEEP,
    WAIT_JOIN,
    WAIT_SEND,
    WAIT_RECEIVE,
    WAIT_SELECT,
    WAIT_GROUP,
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_CONDITION,
    WAIT_SEMAPHORE,
    WAIT_ONCE,
    WAIT_SCOPE,
    WAIT_TIMER,
    WAIT_READABLE,
    WAIT_WRITABLE,
    WAIT_POLL,
    WAIT_POOL,
    WAIT_SIGNAL,
    WAIT_CHILD,
    WAIT_THREAD_LOCK,
    WAIT_RESUME,
    WAIT_FILE,
    WAIT_REASONS,
};

/* The record of the calling plain thread. */
co_task *cogo_thread_task(void);

/* The calling task, or the calling thread's record. */
static inline co_task *wait_self(void)
{
    struct executor *executor = current_executor();
    return likely(executor) ? running_task(executor) : cogo_thread_task();
}

/* Yields if the running task has used up its time slice. */
void cogo_budget_spent(struct executor *executor);

/* As wait_self, for the start of a call that can wait. It may switch. */
ALWAYS_INLINE co_task *wait_spend_budget(void)
{
    struct executor *executor = current_executor();
    if (unlikely(!executor))
        return cogo_thread_task();
    co_task *self = running_task(executor);
    if (unlikely(budget_tick(&executor->calls)))
        cogo_budget_spent(executor);
    return self;
}

static inline bool wait_is_cancelled(const co_task *self)
{
    /* Acquire: pairs with the store in cogo_wait_cancel. */
    uint8_t cancelled = atomic_load_explicit(&self->cancelled, memory_order_acquire);
    if (likely(!cancelled) || (self->shields && !(cancelled & CANCELLED_BY_FORCE)))
        return false;
    happens_after(cancellation_token(self));
    return true;
}

/* The start of a cancellable call: the caller's record, or NULL if it must give -ECANCELED. */
ALWAYS_INLINE co_task *wait_gate(void)
{
    co_task *self = wait_spend_budget();
    return wait_is_cancelled(self) ? NULL : self;
}

/* The deadline, tightened by the caller's limit. */
static inline int64_t wait_deadline(const co_task *self, co_deadline deadline)
{
    return self->limit_masks ? deadline.ns : earlier(deadline.ns, self->limit);
}

static inline bool deadline_has_passed(int64_t deadline)
{
    return deadline != NEVER && (deadline <= 0 || deadline <= clock_now());
}

/* `object` is what dumps show. Pins must not change between here and the park. */
ALWAYS_INLINE void wait_begin(co_task *self, enum wait_reason reason, const void *object,
                              bool cancellable)
{
    store_relaxed(&self->reason, (uint8_t)reason);
    store_relaxed(&self->awaited, object);
    store_relaxed(&self->since, load_relaxed(&cogo_clock_stamp));
    store_relaxed(&self->epoch, cogo_fork_epoch);
    /* Seq_cst: the park then reads `cancelled`, while cogo_wait_cancel sets that and then reads
     * the state, so one sees the other. Other claimers are ordered by their object's lock. */
    if (cancellable && likely(!self->shields))
        task_move_ordered(self, TASK_RUNNING, TASK_WAITING_CANCELLABLE, memory_order_seq_cst);
    else if (cancellable)
        task_move_ordered(self, TASK_RUNNING, TASK_WAITING_SHIELDED, memory_order_seq_cst);
    else
        task_move(self, TASK_RUNNING, TASK_WAITING);
}

static inline bool cancellation_ends(uint8_t cancelled, uint8_t state)
{
    return state == TASK_WAITING_CANCELLABLE ||
           (state == TASK_WAITING_SHIELDED && (cancelled & CANCELLED_BY_FORCE));
}

/* For the park: whether a cancellation came too early to find the wait that it ends. */
static inline bool cancellation_is_pending(const co_task *self)
{
    /* Seq_cst: see wait_begin. */
    uint8_t cancelled = atomic_load(&self->cancelled);
    return cancelled && cancellation_ends(cancelled, load_relaxed(&self->state));
}

/* Returns the outcome of the claim: a waiter's, -ETIMEDOUT, -ECANCELED, or -ENOMEM if there is no
 * room for the timer. The caller holds no lock, and may come back on another thread. */
int cogo_wait_park(co_task *self, int64_t deadline);

/* In place of the park, for a caller that has found a reason not to wait. Returns `outcome`, or
 * that of somebody who has claimed the wait first. */
int cogo_wait_abandon(co_task *self, int outcome);

/* Tries to end a wait that is in state `waiting`. */
static inline bool wait_claim_from(co_task *task, uint8_t waiting, int outcome)
{
    chaos_point();
    /* Acquire: pairs with wait_begin, for a canceller, who holds no object's lock. What the winner
     * writes reaches the task through the run queue. */
    if (!atomic_compare_exchange_strong_explicit(&task->state, &waiting, TASK_READY,
                                                 memory_order_acquire, memory_order_relaxed))
        return false;
    task->outcome = outcome;
    return true;
}

/* Tries to end the task's wait. On success the caller must wake it. */
static inline bool wait_claim(co_task *task, int outcome)
{
    uint8_t state = load_relaxed(&task->state);
    return state >= TASK_WAITING && likely(load_relaxed(&task->epoch) == cogo_fork_epoch) &&
           wait_claim_from(task, state, outcome);
}

/* For whoever has claimed the wait and not yet let the task run: it gets this outcome instead. */
static inline void wait_change_outcome(co_task *task, int outcome)
{
    task->outcome = outcome;
}

/* Makes a claimed task run next on this worker if it can, as it is likely to want what the waker
 * has just touched. The caller holds no spinlock. Never switches. */
void cogo_wait_wake(co_task *task);
/* The same for an event that no task caused: the task queues up on the worker where it last ran. */
void cogo_wait_wake_in_turn(co_task *task);
/* The same for a reactor's events, except that a worker whose queue is empty keeps a task. */
void cogo_wait_wake_after_events(struct task_list tasks);
void cogo_wait_wake_all(struct task_list tasks);
/* As cogo_wait_wake, for a hook, which the runtime itself or a signal handler may have called. It
 * takes no lock unless a task has called it, and `interrupting` is false. */
void cogo_wait_wake_from_anywhere(co_task *task, bool interrupting);

/* Marks a task cancelled, and ends its wait if that is cancellable. Its scopes are left alone. */
void cogo_wait_cancel(co_task *task);
/* The same, through any shield. */
void cogo_wait_force_cancel(co_task *task);

/* Sets a bit of enum cancellation that will be taken back, and leaves the task's wait alone. */
static inline void task_mark_cancelled(co_task *task, uint8_t mark)
{
    /* Seq_cst: see wait_begin. */
    atomic_fetch_or(&task->cancelled, mark);
}

static inline void task_unmark_cancelled(co_task *task, uint8_t mark)
{
    atomic_fetch_and(&task->cancelled, (uint8_t)~mark);
}

/* After marking the task with CANCELLED_BY_SCOPE: ends its wait if that is cancellable. */
void cogo_wait_interrupt(co_task *task);

/* Wait queues: circular lists of waiters, oldest first, NULL when empty, under the owner's lock. */

static inline void waitq_push(struct cogo_waiter **queue, struct cogo_waiter *waiter)
{
    struct cogo_waiter *first = *queue;
    if (!first) {
        *queue = waiter->next = waiter->previous = waiter;
        return;
    }
    waiter->next = first;
    waiter->previous = first->previous;
    first->previous->next = waiter;
    first->previous = waiter;
}

/* Does nothing if the waiter is off the queue already. */
static inline void waitq_remove(struct cogo_waiter **queue, struct cogo_waiter *waiter)
{
    if (!waiter->next)
        return;
    if (waiter->next == waiter) {
        *queue = NULL;
    } else {
        waiter->previous->next = waiter->next;
        waiter->next->previous = waiter->previous;
        if (*queue == waiter)
            *queue = waiter->next;
    }
    waiter->next = NULL;
}

/* Removes and claims the oldest waiter that can be claimed. Those whose wait has ended are
 * dropped. The waiter stays valid until its task is woken. */
static inline struct cogo_waiter *waitq_claim(struct cogo_waiter **queue)
{
    for (struct cogo_waiter *waiter; (waiter = *queue);) {
        waitq_remove(queue, waiter);
        if (wait_claim(waiter->task, waiter->outcome))
            return waiter;
    }
    return NULL;
}

static inline void waitq_claim_all(struct cogo_waiter **queue, struct task_list *claimed)
{
    for (struct cogo_waiter *waiter; (waiter = waitq_claim(queue));)
        task_list_push(claimed, waiter->task);
}

/* Begins a wait on a single queue, with the task's own waiter, whose outcome is 0. */
ALWAYS_INLINE struct cogo_waiter *wait_enqueue(co_task *self, struct cogo_waiter **queue,
                                               enum wait_reason reason, const void *object,
                                               bool cancellable)
{
    struct cogo_waiter *waiter = &self->waiter;
    waiter->task = self;
    waiter->outcome = 0;
    waiter->flags = 0;
    wait_begin(self, reason, object, cancellable);
    waitq_push(queue, waiter);
    return waiter;
}

COLD void cogo_check_shared_object(const void *object, const char *what, bool waiting);

/* Aborts if the object, which `what` names ("a mutex"), lies in another task's shared stack. */
static inline void check_object_use(const void *object, const char *what)
{
    if (unlikely(may_be_in_shared_stack(object)))
        cogo_check_shared_object(object, what, false);
}

/* Aborts if an object that is to be waited on, or lent to another task, lies in any. */
static inline void check_object_wait(const void *object, const char *what)
{
    if (unlikely(may_be_in_shared_stack(object)))
        cogo_check_shared_object(object, what, true);
}

/* Waits during which a task has no stack. They follow wait.h, with two steps changed:
 *
 *   stackless_prepare(self, next, arg);     just before wait_begin; the park is now certain
 *   wait_begin, queue the task's own waiter, unlock
 *   cogo_stackless_park(self, deadline, conclude);
 *
 * From the prepare until it runs again, the task's kind is TASK_STACKLESS. It is claimed and queued
 * as any other, but only the scheduler can run it. That finds it a stack, calls `conclude` in place
 * of the code that follows an ordinary park, and starts it as if it were new. A task that is
 * spawned with co_attr.stackless begins in the same way. */

/* If not, the caller makes the ordinary wait. */
static inline bool stackless_is_possible(co_fn next)
{
    struct executor *executor = current_executor();
    if (!next || !executor || !executor->kind->runs_stackless)
        return false;
    const co_task *self = running_task(executor);
    return self->kind == TASK_PRIVATE && !self->nested && !executor->signals.task_has_mask;
}

/* A waker reads these fields, so they change before the wait can be claimed. */
static inline void stackless_prepare(co_task *self, co_fn next, void *arg)
{
    self->kind = TASK_STACKLESS;
    self->wrapped = false;
    self->fn = next;
    self->value = arg;
    cpu_save_float_modes(&self->float_modes);
}

NORETURN void cogo_stackless_park(co_task *self, int64_t deadline, wait_conclusion *conclude);

/* From the scheduler, once it has reserved a stack for the task: leaves it NEW and TASK_PRIVATE. */
void cogo_stackless_revive(co_task *task);
