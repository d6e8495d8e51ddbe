/* What a task asks about itself, and sets for itself: pins, shields, limits and hooks. */
#include "sched/wait.h"

#include <cogo/hooks.h>

co_task *co_self(void)
{
    struct worker *worker = current_worker();
    return worker ? running_task(worker) : NULL;
}

int co_worker_index(void)
{
    struct worker *worker = current_worker();
    return worker ? worker->index : -1;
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
}

void co_pin_end(void)
{
    co_task *self = wait_self();
    if (self->pins <= self->fixed)
        cogo_fatal(self, "co_pin_end without co_pin_begin");
    self->pins--;
}

void co_shield_begin(void)
{
    co_task *self = wait_self();
    if (self->shields == UINT16_MAX)
        cogo_fatal(self, "shields are nested too deeply");
    self->shields++;
    self->limit_masks++;
}

void co_shield_end(void)
{
    co_task *self = wait_self();
    if (!self->shields)
        cogo_fatal(self, "co_shield_end without co_shield_begin");
    if (!self->limit_masks)
        cogo_fatal(self, "co_shield_end before the end of a limit that began inside the shield");
    self->shields--;
    self->limit_masks--;
}

/* A limit that begins inside a shield has to bring back, when it ends, both the masked limit and
 * the number of shields that mask it. The caller carries them as one negative number, with the
 * count in the low bits; the masked limit thereby grows by up to 66 microseconds. */
enum { MASK_BITS = UINT16_MAX };

co_deadline co_limit_begin(co_deadline limit)
{
    co_task *self = wait_self();
    co_deadline outer = {self->limit};
    if (self->limit_masks) {
        int64_t rounded = self->limit > NEVER - MASK_BITS ? NEVER : self->limit + MASK_BITS;
        outer.ns = ~((rounded & ~(int64_t)MASK_BITS) | self->limit_masks);
        self->limit = NEVER;
        self->limit_masks = 0;
    }
    self->limit = earlier(self->limit, limit.ns > 0 ? limit.ns : 0);
    return outer;
}

void co_limit_end(co_deadline outer)
{
    co_task *self = wait_self();
    if (outer.ns >= 0) {
        self->limit = outer.ns;
        return;
    }
    int64_t packed = ~outer.ns;
    self->limit_masks = (uint16_t)(packed & MASK_BITS);
    self->limit = (packed | MASK_BITS) == NEVER ? NEVER : packed & ~(int64_t)MASK_BITS;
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
