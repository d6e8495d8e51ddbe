/* A task that stops running picks its successor and switches straight to it. It goes to the
 * scheduler only if there is none, if maintenance is due, or if the successor needs work that
 * cannot be done from a task's stack.
 *
 * Each mispredicted return costs as much as the switch, and each frame is memory that a parked
 * shared-stack task holds. So the task that leaves does all the work, for its successor too, and
 * the switch is its tail call. Only cogo_switch_carefully and cogo_switch_sanitized have anything
 * to do afterwards. */
#pragma once

#include "sched/operations.h"
#include "sched/run_queue.h"
#include "sched/task_identity.h"

/* Under the queue lock. NULL means the scheduler. */
ALWAYS_INLINE co_task *pick(struct executor *executor)
{
    count_up(&executor->ticks, 1);
    return unlikely(budget_tick(&executor->switches)) ? NULL : run_queue_take(worker_of(executor));
}

static inline bool is_new(const co_task *task)
{
    return load_relaxed(&task->state) == TASK_NEW;
}

static inline bool is_on_stack(const co_task *task)
{
    /* Acquire: pairs with the release in arrive. */
    return atomic_load_explicit(&task->on_stack, memory_order_acquire);
}

/* For a new task. One that was placed here stays. One that was placed elsewhere has been taken from
 * there. */
ALWAYS_INLINE bool wants_placing(struct executor *executor, const co_task *task)
{
    return worker_may_be_crowded(executor) && !task->pins &&
           load_relaxed(&task->executor) != executor;
}

/* Two workers that each waited here for the other's task would never get off their own. In this
 * form the kind and the flag, which are neighbours, are tested in one instruction. */
ALWAYS_INLINE bool needs_scheduler(struct executor *executor, const co_task *task)
{
    return is_on_stack(task) || (unlikely(task->kind != TASK_PRIVATE || task->borrows_guard) &&
                                 (executor->shared_occupant != task || task->borrows_guard));
}

/* Whether make_current would do more than mark_running. */
ALWAYS_INLINE bool brings_chores(const struct executor *executor, const co_task *task)
{
    return load_relaxed(&task->executor) != executor || task->identity != executor->identities.held;
}

ALWAYS_INLINE void mark_running(struct executor *executor, co_task *task, enum task_state from)
{
    task_move(task, from, TASK_RUNNING);
    store_relaxed(&task->on_stack, true);
    store_relaxed(&executor->current, task);
}

ALWAYS_INLINE void make_current(struct executor *executor, co_task *task, enum task_state from)
{
    if (load_relaxed(&task->executor) != executor) {
        if (unlikely(task->resident))
            cogo_resident_remove(task);
        store_relaxed(&task->executor, executor);
    }
    identity_prepare_for(executor, task);
    mark_running(executor, task, from);
}

/* The first thing in a new task, and under a sanitizer after any switch. */
ALWAYS_INLINE void arrive(struct executor *executor)
{
    if (executor->departed) {
        chaos_point();
        /* Release: pairs with is_on_stack. */
        atomic_store_explicit(&executor->departed->on_stack, false, memory_order_release);
        executor->departed = NULL;
    }
}

ALWAYS_INLINE bool fits_vacated(const struct executor *executor, const co_task *task)
{
    return executor->vacated && task->kind == TASK_PRIVATE &&
           task->stack_class == stack_slab(executor->vacated)->size_class;
}

/* Makes a NEW task current, and gives it a private stack: the vacated one, if that fits. */
ALWAYS_INLINE void prepare_private_start(struct executor *executor, co_task *task, bool fits)
{
    make_current(executor, task, TASK_NEW);
    owner_lock(&executor->queue_lock);
    if (fits) {
        stack_unreserve(&executor->caches.stacks, task->stack_class);
        task->stack = executor->vacated;
        executor->vacated = 0;
    } else {
        task->stack = stack_take(&executor->caches.stacks, task->stack_class);
    }
    owner_unlock(&executor->queue_lock);
    if (unlikely(stack_borrows_guard(task->stack))) {
        task->borrows_guard = true;
        cogo_guard_hold(&executor->guards, task->stack);
    }
}

/* Makes any NEW task current, and gives it a stack. */
ALWAYS_INLINE void prepare_start(struct executor *executor, co_task *task)
{
    if (likely(task->kind != TASK_SHARED)) {
        prepare_private_start(executor, task, fits_vacated(executor, task));
        return;
    }
    identity_share_home(executor, task);
    make_current(executor, task, TASK_NEW);
    task->pins = 1;
    task->fixed = true;
}

/* Makes a READY task, or for NULL the scheduler, current. A task is resumed with its outcome. */
ALWAYS_INLINE struct context_exit prepare_resume(struct executor *executor, co_task *task)
{
    if (unlikely(!task)) {
        identity_leave_task(executor);
        store_relaxed(&executor->current, NULL);
        return (struct context_exit){executor->scheduler, 0};
    }
    make_current(executor, task, TASK_READY);
    *executor->errno_location = task->error;
    return (struct context_exit){task->context, task->outcome};
}

ALWAYS_INLINE void *run_current(struct executor *executor)
{
    co_task *self = running_task(executor);
    cpu_load_float_modes(&self->float_modes);
    *executor->errno_location = 0;
    if (unlikely(self->wrapped)) {
        struct task_wrapper *wrapper = self->value;
        return wrapper->run(wrapper);
    }
    return self->fn(self->value);
}

/* From the scheduler: runs a task that it has picked. Returns when some task comes back to the
 * scheduler, perhaps with another in `chosen`. */
void cogo_switch_from_scheduler(struct executor *executor, co_task *task);

/* Each of these saves the caller's context in `save`, and returns when that is resumed. `self` is
 * the task that leaves, if any. */

int cogo_switch_to_new(struct executor *executor, co_task *self, context *save, co_task *task);

/* For the scheduler, for a task that has ended (`self` is NULL for both), and for a task that has
 * C++ exceptions, a signal mask, an observer or a sanitizer to look after. No exceptions are on
 * record during a switch. */
int cogo_switch_carefully(struct executor *executor, co_task *self, context *save, co_task *next);

COLD void cogo_switch_sanitized(struct executor *executor, co_task *self, context *save,
                                co_task *next);

/* Leaves a stack that is nobody's any more, for the task in `chosen` or the scheduler. */
NORETURN void cogo_abandon_stack(struct executor *executor);
