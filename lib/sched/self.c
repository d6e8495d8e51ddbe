/* What a task asks about itself, and sets for itself: pins and hooks. */
#include "sched/shared_stack.h"
#include "sched/task_identity.h"
#include "sched/wait.h"

#include <cogo/hooks.h>

co_task *co_self(void)
{
    struct executor *executor = current_executor();
    return executor ? running_task(executor) : NULL;
}

int co_worker_index(void)
{
    struct executor *executor = current_executor();
    if (!executor)
        return -1;
    task_knows_its_thread(executor);
    return executor->index;
}

int co_stack_bounds(void **bottom, size_t *size)
{
    co_task *self = co_self();
    if (!self)
        return -EPERM;
    struct executor *executor = current_executor();
    bool shared = self->kind == TASK_SHARED && !self->nested;
    stack_id stack = self->nested ? self->nested->stack : self->stack;
    char *lowest = shared ? shared_stack_bottom(executor) : stack_bottom(stack);
    if (bottom)
        *bottom = lowest;
    if (size)
        *size = shared ? shared_stack_size(executor) : stack_usable_size(stack);
    return 0;
}

bool co_cancelled(void)
{
    return wait_is_cancelled(wait_self());
}

int co_checkpoint(void)
{
    return wait_gate() ? 0 : -ECANCELED;
}

void co_pin_begin(void)
{
    co_task *self = wait_self();
    if (self->pins >= INT16_MAX)
        cogo_fatal(self, "pins are nested too deeply");
    self->pins++;
    task_hold_identity(self);
}

void co_pin_end(void)
{
    co_task *self = wait_self();
    if (self->pins <= self->fixed)
        cogo_fatal(self, "co_pin_end without co_pin_begin");
    self->pins--;
    task_release_identity(self);
}

static co_interrupt_mode exchange_mode(co_interrupt_mode mode)
{
    co_task *self = wait_self();
    if ((unsigned)mode > CO_INTERRUPT_DEFER)
        cogo_fatal(self, "co_interrupt_begin or co_interrupt_end got no co_interrupt_mode");
    co_interrupt_mode before = self->hooks.interrupt_mode;
    self->hooks.interrupt_mode = (uint8_t)mode;
    return before;
}

co_interrupt_mode co_interrupt_begin(co_interrupt_mode mode)
{
    if (mode == CO_INTERRUPT_DEFER)
        co_shield_begin();
    return exchange_mode(mode);
}

void co_interrupt_end(co_interrupt_mode outer)
{
    if (exchange_mode(outer) == CO_INTERRUPT_DEFER)
        co_shield_end();
}

bool co_hooks_enable(bool enabled)
{
    co_task *self = co_self();
    if (!self)
        return false;
    bool before = !self->hooks_off;
    self->hooks_off = !enabled;
    return before;
}
