/* How a task gives up its executor and stays alive: it parks, yields, or ends its time slice.
 *
 * Whatever is rare is a tail call, so that the usual paths have few registers to save. */
#include "base/fiber.h"
#include "base/sys.h"
#include "sched/executor.h"
#include "sched/local_executor.h"
#include "sched/observer.h"
#include "sched/priority.h"
#include "sched/switch.h"
#include "sched/thread_wait.h"
#include "sched/wait.h"

#define TIME_SLICE MILLISECOND
/* What a task gets while one of a higher class may be waiting. */
#define SHORT_SLICE (100 * MICROSECOND)

static COLD int go_on_sanitized(const co_task *self)
{
    happens_after(resumption_token(self));
    return self->outcome;
}

ALWAYS_INLINE int go_on(co_task *self)
{
    task_move(self, TASK_READY, TASK_RUNNING);
    return sanitizer_active() ? go_on_sanitized(self) : self->outcome;
}

static COLD int wait_in_place(co_task *self)
{
    struct executor *executor = current_executor();
    struct suspended_signals signals;
    bool own = executor->signals.own;
    if (own)
        cogo_scheduler.signals->suspend(executor, &signals, NULL);
    cogo_own_thread_wait(self);
    int outcome = go_on(self);
    if (own)
        cogo_scheduler.signals->resume(executor, &signals);
    return outcome;
}

static NOINLINE int switch_with_chores(struct executor *executor, co_task *self, co_task *next)
{
    struct context_exit exit = prepare_resume(executor, next);
    return cogo_context_switch(&self->context, exit.to, exit.value, &self->on_stack);
}

/* `next` is NULL for the scheduler. */
ALWAYS_INLINE int switch_to(struct executor *executor, co_task *self, co_task *next, bool starts)
{
    self->error = *executor->errno_location;
    cpu_probe_stack();
    const struct exception_state *exceptions = executor->exceptions;
    if (unlikely(exceptions->words[0] | exceptions->words[1] | (uintptr_t)executor->observer |
                 executor->signals.task_has_mask) ||
        sanitizer_active())
        return cogo_switch_carefully(executor, self, &self->context, next);
    if (starts)
        return cogo_switch_to_new(executor, self, &self->context, next);
    if (unlikely(!next || brings_chores(executor, next)))
        return switch_with_chores(executor, self, next);
    mark_running(executor, next, TASK_READY);
    *executor->errno_location = next->error;
    return cogo_context_switch(&self->context, next->context, next->outcome, &self->on_stack);
}

/* `self` is READY or WAITING, and `next` is what pick gave. Returns the outcome of self's wait. */
ALWAYS_INLINE int switch_away(struct executor *executor, co_task *self, co_task *next)
{
    if (next == self)
        return go_on(self);
    if (!next && unlikely(executor->waits_in_place))
        return wait_in_place(self);
    if (next && likely(!needs_scheduler(executor, next))) {
        if (!is_new(next))
            return switch_to(executor, self, next, false);
        if (likely(!wants_placing(executor, next)))
            return switch_to(executor, self, next, true);
    }
    if (next)
        executor->chosen = next;
    return switch_to(executor, self, NULL, false);
}

static NOINLINE void claim_own_wait(co_task *self, int outcome)
{
    if (wait_claim(self, outcome))
        cogo_wait_wake(self);
}

/* Under the queue lock, which it drops. */
ALWAYS_INLINE int pick_and_switch(struct executor *executor, co_task *self)
{
    co_task *next = pick(executor);
    owner_unlock(&executor->queue_lock);
    return switch_away(executor, self, next);
}

static NOINLINE int park_after_remote(struct executor *executor, co_task *self)
{
    cogo_wait_for_remote(&executor->queue_lock);
    return pick_and_switch(executor, self);
}

ALWAYS_INLINE int park(struct executor *executor, co_task *self)
{
    return likely(owner_trylock(&executor->queue_lock)) ? pick_and_switch(executor, self)
                                                        : park_after_remote(executor, self);
}

/* A spare may retire once no task is pinned to it, so there the count of residents is exact. */
ALWAYS_INLINE void do_chores(struct executor *executor, co_task *self)
{
    if (cancellation_is_pending(self)) {
        happens_after(cancellation_token(self));
        claim_own_wait(self, -ECANCELED);
    }
    if (self->pins && !self->resident)
        resident_add(self);
    else if (!self->pins && self->resident && executor->kind->may_retire(executor))
        cogo_resident_remove(self);
}

static NOINLINE int park_with_chores(struct executor *executor, co_task *self)
{
    do_chores(executor, self);
    return park(executor, self);
}

static NOINLINE int park_until(co_task *self, int64_t deadline)
{
    if (!cogo_timer_arm(current_executor(), self, deadline))
        claim_own_wait(self, -ENOMEM);
    park_with_chores(current_executor(), self);
    cogo_timer_withdraw(self);
    return self->outcome;
}

int cogo_wait_park(co_task *self, int64_t deadline)
{
    if (unlikely(self->kind == TASK_THREAD))
        return cogo_thread_park(self, deadline);
    if (deadline != NEVER)
        return park_until(self, deadline);
    struct executor *executor = current_executor();
    if (unlikely(cancellation_is_pending(self) || (self->pins != 0) != self->resident))
        return park_with_chores(executor, self);
    return park(executor, self);
}

/* The stack goes to the worker as an ended task's does, so another may run the task at once. */
void cogo_stackless_park(co_task *self, int64_t deadline, wait_conclusion *conclude)
{
    struct executor *executor = current_executor();
    if (deadline != NEVER && !cogo_timer_arm(executor, self, deadline))
        claim_own_wait(self, -ENOMEM);
    do_chores(executor, self);
    if (unlikely(executor->observer))
        executor->observer->suspending(executor, self);
    if (sanitizer_active()) {
        executor->ended = cogo_fiber_end();
        happens_before(resumption_token(self));
    }
    identity_leave_task(executor);
    store_relaxed(&executor->current, NULL);
    owner_lock(&executor->queue_lock);
    executor_release_vacated(executor);
    executor->vacated = self->stack;
    self->conclude = conclude;
    /* Release: pairs with is_on_stack. */
    atomic_store_explicit(&self->on_stack, false, memory_order_release);
    executor->chosen = pick(executor);
    owner_unlock(&executor->queue_lock);
    cogo_abandon_stack(executor);
}

static NOINLINE void yield_with_chores(struct executor *executor, co_task *self)
{
    bool queued =
        (task_is_ranked(self) && executor->kind->push_ranked(executor, self)) ||
        (self->resident && !self->pins && cogo_place_elsewhere(worker_of(executor), self));
    if (!queued) {
        owner_lock(&executor->queue_lock);
        queue_push(executor, self);
        owner_unlock(&executor->queue_lock);
    }
    park(executor, self);
}

static NOINLINE void yield_after_remote(struct executor *executor, co_task *self)
{
    cogo_wait_for_remote(&executor->queue_lock);
    queue_push(executor, self);
    pick_and_switch(executor, self);
}

void co_gosched(void)
{
    struct executor *executor = current_executor();
    if (unlikely(!executor)) {
        sys(SYS_sched_yield);
        return;
    }
    co_task *self = running_task(executor);
    task_move(self, TASK_RUNNING, TASK_READY);
    if (unlikely(self->rank || (self->resident && !self->pins))) {
        yield_with_chores(executor, self);
        return;
    }
    if (unlikely(!owner_trylock(&executor->queue_lock))) {
        yield_after_remote(executor, self);
        return;
    }
    queue_push(executor, self);
    pick_and_switch(executor, self);
}

bool cogo_slice_is_spent(struct executor *executor)
{
    int64_t now = executor->now = clock_now();
    budget_refill(&executor->calls, now);
    uint64_t tick = load_relaxed(&executor->ticks);
    if (executor->slice_tick != tick) {
        executor->slice_tick = tick;
        executor->slice_began = now;
    }
    const co_task *self = running_task(executor);
    int64_t lasted = now - executor->slice_began;
    if (lasted < SHORT_SLICE || self->thread_locks)
        return false;
    return lasted >= TIME_SLICE || (unlikely(load_relaxed(&cogo_priorities_in_use)) &&
                                    executor->kind->is_outranked(executor));
}

void cogo_budget_spent(struct executor *executor)
{
    if (executor->kind->preempts(executor))
        co_gosched();
}
