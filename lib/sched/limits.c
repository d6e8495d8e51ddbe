/* Limits and shields.
 *
 * A task's record has room for one limit, and for the number of shields that mask it. A limit that
 * begins inside a shield needs that room, so the masked one is set aside until the new one ends. */
#include "base/memory.h"
#include "sched/thread_wait.h"
#include "sched/wait.h"

/* Only the newest is attached to the task. */
struct masked_limit {
    struct attachment attachment;
    struct masked_limit *outer;
    int64_t limit;
    uint16_t masks;
};

/* co_limit_begin cannot fail. With no memory to set a limit aside, it packs the limit and the masks
 * into the moment that it returns. That moment lies above FAR_OFF, which is 146 years away, and the
 * masked limit grows by up to 66 microseconds. */
#define FAR_OFF (INT64_C(1) << 62)
enum { MASK_BITS = UINT16_MAX };

static co_deadline pack(const co_task *self)
{
    int64_t rounded = (earlier(self->limit, FAR_OFF - MASK_BITS - 1) + MASK_BITS) & ~MASK_BITS;
    return (co_deadline){FAR_OFF | rounded | self->limit_masks};
}

static void unpack(co_task *self, int64_t packed)
{
    self->limit_masks = (uint16_t)(packed & MASK_BITS);
    self->limit = (packed | MASK_BITS) == NEVER ? NEVER : packed & ~(FAR_OFF | MASK_BITS);
}

static void drop_newest(co_task *self, struct attachment *attachment)
{
    struct masked_limit *newest = container_of(attachment, struct masked_limit, attachment);
    cogo_task_detach(self, attachment);
    if (newest->outer)
        cogo_task_attach(self, &newest->outer->attachment);
    cogo_free(newest);
}

static const struct attachment_kind masked_kind = {.finish = drop_newest};

static struct masked_limit *newest_masked(const co_task *self)
{
    struct attachment *attachment = task_attachment(self, &masked_kind);
    return attachment ? container_of(attachment, struct masked_limit, attachment) : NULL;
}

/* Returns what co_limit_begin is to return. */
static co_deadline set_aside(co_task *self)
{
    struct masked_limit *masked = attachments_will_finish(self) ? cogo_alloc(sizeof *masked) : NULL;
    if (!masked)
        return pack(self);
    *masked = (struct masked_limit){.attachment.kind = &masked_kind,
                                    .outer = newest_masked(self),
                                    .limit = self->limit,
                                    .masks = self->limit_masks};
    if (masked->outer)
        cogo_task_detach(self, &masked->outer->attachment);
    cogo_task_attach(self, &masked->attachment);
    return CO_FOREVER;
}

co_deadline co_limit_begin(co_deadline limit)
{
    co_task *self = wait_self();
    co_deadline outer = {wait_deadline(self, CO_FOREVER)};
    /* Inside a shield, then, CO_FOREVER always tells co_limit_end to bring something back. */
    if (unlikely(self->shields) && outer.ns == NEVER) {
        outer = set_aside(self);
        self->limit = NEVER;
        self->limit_masks = 0;
    }
    if (limit.ns < FAR_OFF)
        self->limit = earlier(self->limit, limit.ns > 0 ? limit.ns : 0);
    return outer;
}

void co_limit_end(co_deadline outer)
{
    co_task *self = wait_self();
    hook_state_end_limit(&self->hooks);
    bool brings_back = unlikely(self->shields) && !self->limit_masks && outer.ns >= FAR_OFF;
    struct masked_limit *masked = brings_back && outer.ns == NEVER ? newest_masked(self) : NULL;
    if (masked) {
        self->limit = masked->limit;
        self->limit_masks = masked->masks;
        drop_newest(self, &masked->attachment);
    } else if (brings_back && outer.ns != NEVER) {
        unpack(self, outer.ns);
    } else {
        self->limit = outer.ns;
    }
}

co_deadline co_limit_get(void)
{
    return (co_deadline){wait_deadline(wait_self(), CO_FOREVER)};
}

int co_limit_checkpoint(void)
{
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    return deadline_has_passed(wait_deadline(self, CO_FOREVER)) ? -ETIMEDOUT : 0;
}

void co_shield_begin(void)
{
    co_task *self = wait_self();
    if (self->shields == MASK_BITS - 1)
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
