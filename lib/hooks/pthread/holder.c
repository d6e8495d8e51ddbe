#include "hooks/pthread/holder.h"

#include "base/memory.h"

struct deed {
    struct attachment attachment;
    struct deed *next;
    co_task *owner;
    void *lock;
    void (*abandon)(void *lock);
    size_t depth;
};

static THREAD_LOCAL struct deed *deeds;

/* The link to the lock's deed, or else the one that ends the list. */
static struct deed **link_to(const void *lock)
{
    struct deed **link = &deeds;
    while (*link && (*link)->lock != lock)
        link = &(*link)->next;
    return link;
}

static void destroy(struct deed *deed)
{
    *link_to(deed->lock) = deed->next;
    cogo_task_detach(deed->owner, &deed->attachment);
    sanitizer_hide_begin();
    cogo_free(deed);
    sanitizer_hide_end();
}

static void finish(co_task *task, struct attachment *attachment)
{
    (void)task;
    struct deed *deed = container_of(attachment, struct deed, attachment);
    if (deed->abandon)
        deed->abandon(deed->lock);
    destroy(deed);
}

static const struct attachment_kind deed_kind = {.finish = finish};

co_task *cogo_deed_owner(const void *lock)
{
    const struct deed *deed = *link_to(lock);
    return deed ? deed->owner : NULL;
}

void cogo_deed_take(co_task *self, void *lock, void (*abandon)(void *lock))
{
    holder_gains(self);
    struct deed *deed = *link_to(lock);
    if (deed) {
        deed->depth += deed->owner == self;
        return;
    }
    deed = cogo_alloc(sizeof *deed);
    if (!deed)
        return;
    *deed = (struct deed){{.kind = &deed_kind}, deeds, self, lock, abandon, 1};
    deeds = deed;
    cogo_task_attach(self, &deed->attachment);
}

void cogo_deed_give_up(co_task *self, const void *lock)
{
    struct deed *deed = *link_to(lock);
    if (deed && deed->owner == self && !--deed->depth)
        destroy(deed);
    holder_loses(self);
}
