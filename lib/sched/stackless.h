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
#pragma once

#include "sched/wait.h"

/* If not, the caller makes the ordinary wait. */
static inline bool stackless_is_possible(co_fn next)
{
    struct executor *executor = current_executor();
    if (!next || !executor || executor->local)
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
