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

/* The link to the lock's deed, or else the one that ends the list. NULL stands for any owner. */
static struct deed **link_to(const void *lock, const co_task *owner)
{
    struct deed **link = cogo_home_local(&deeds);
    while (*link && ((*link)->lock != lock || (owner && (*link)->owner != owner)))
        link = &(*link)->next;
    return link;
}

static void destroy(struct deed *deed)
{
    *link_to(deed->lock, deed->owner) = deed->next;
    task_unpin(deed->owner);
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
    const struct deed *deed = *link_to(lock, NULL);
    return deed ? deed->owner : NULL;
}

void cogo_deed_take(co_task *self, void *lock, void (*abandon)(void *lock))
{
    holder_gains(self);
    struct deed **link = link_to(lock, self);
    struct deed *deed = *link;
    if (deed) {
        deed->depth++;
        return;
    }
    deed = cogo_alloc(sizeof *deed);
    if (!deed)
        return;
    *deed = (struct deed){{.kind = &deed_kind}, NULL, self, lock, abandon, 1};
    *link = deed;
    task_pin(self);
    cogo_task_attach(self, &deed->attachment);
}

void cogo_deed_give_up(co_task *self, const void *lock)
{
    struct deed *deed = *link_to(lock, self);
    if (deed && !--deed->depth)
        destroy(deed);
    holder_loses(self);
}
