#include "hooks/pthread/holder.h"

#include "base/memory.h"

#include <search.h>

struct deed {
    void *lock;
    co_task *owner;
    struct deed *next, **link; /* among the owner's */
    void (*abandon)(void *lock);
    size_t depth;
};

/* Attached to a task from its first deed on. */
struct task_deeds {
    struct attachment attachment;
    struct deed *newest;
};

/* A search tree of the deeds of this kernel thread's tasks. */
static THREAD_LOCAL void *tree;

/* A NULL owner matches any. */
static int compare(const void *left, const void *right)
{
    const struct deed *a = left;
    const struct deed *b = right;
    if (a->lock != b->lock)
        return (uintptr_t)a->lock < (uintptr_t)b->lock ? -1 : 1;
    if (!a->owner || !b->owner || a->owner == b->owner)
        return 0;
    return (uintptr_t)a->owner < (uintptr_t)b->owner ? -1 : 1;
}

static struct deed *find(const void *lock, co_task *owner)
{
    struct deed **node =
        tfind(&(struct deed){(void *)lock, .owner = owner}, cogo_home_local(&tree), compare);
    return node ? *node : NULL;
}

static void destroy(struct deed *deed)
{
    *deed->link = deed->next;
    if (deed->next)
        deed->next->link = deed->link;
    int saved = cogo_allocation_begin();
    tdelete(deed, cogo_home_local(&tree), compare);
    cogo_allocation_end(saved);
    task_unpin(deed->owner);
    cogo_free(deed);
}

static void finish(co_task *task, struct attachment *attachment)
{
    struct task_deeds *deeds = container_of(attachment, struct task_deeds, attachment);
    for (struct deed *deed = deeds->newest, *next; deed; deed = next) {
        next = deed->next;
        if (deed->abandon)
            deed->abandon(deed->lock);
        destroy(deed);
    }
    cogo_task_detach(task, attachment);
    cogo_free(deeds);
}

static const struct attachment_kind deeds_kind = {.finish = finish};

static struct task_deeds *deeds_of(co_task *self)
{
    struct attachment *attachment = task_attachment(self, &deeds_kind);
    if (attachment)
        return container_of(attachment, struct task_deeds, attachment);
    struct task_deeds *deeds = cogo_alloc(sizeof *deeds);
    if (deeds) {
        *deeds = (struct task_deeds){{.kind = &deeds_kind}, NULL};
        cogo_task_attach(self, &deeds->attachment);
    }
    return deeds;
}

co_task *cogo_deed_owner(const void *lock)
{
    const struct deed *deed = find(lock, NULL);
    return deed ? deed->owner : NULL;
}

void cogo_deed_take(co_task *self, void *lock, void (*abandon)(void *lock))
{
    holder_gains(self);
    struct deed *deed = find(lock, self);
    if (deed) {
        deed->depth++;
        return;
    }
    task_pin(self);
    struct task_deeds *deeds = deeds_of(self);
    deed = deeds ? cogo_alloc(sizeof *deed) : NULL;
    if (!deed)
        return;
    *deed = (struct deed){lock, self, deeds->newest, &deeds->newest, abandon, 1};
    int saved = cogo_allocation_begin();
    bool listed = tsearch(deed, cogo_home_local(&tree), compare) != NULL;
    cogo_allocation_end(saved);
    if (!listed) {
        cogo_free(deed);
        return;
    }
    if (deed->next)
        deed->next->link = &deed->next;
    deeds->newest = deed;
}

void cogo_deed_give_up(co_task *self, const void *lock)
{
    struct deed *deed = find(lock, self);
    if (deed && !--deed->depth)
        destroy(deed);
    holder_loses(self);
}
