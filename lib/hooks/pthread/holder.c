#include "hooks/pthread/holder.h"

#include "base/memory.h"
#include "signals/own_signals.h"

int cogo_await_holders(co_task *self, struct lot_wait wait, bool polls, int (*attempt)(void *lock),
                       void (*announce)(void *lock, enum lock_wait_step step), void *lock)
{
    wait.flags |= LOT_GIVES_EINTR;
    wait.began = clock_now();
    task_enter_hook(self);
    for (;; wait.flags |= LOT_HAS_TRIED) {
        if (announce)
            announce(lock, LOCK_WAIT_BEGINS);
        bool counted = lock_wait_begin(self);
        int result = cogo_lot_await(self, wait, polls, attempt, lock);
        lock_wait_end(self, counted);
        if (announce)
            announce(lock, result ? LOCK_WAIT_CEASES : LOCK_WAIT_SUCCEEDS);
        if (result != EINTR) {
            task_leave_hook(self);
            return result;
        }
        cogo_hook_divert(self, false);
    }
}

struct deed {
    void *lock;
    co_task *owner;
    struct deed *next_in_slot;
    struct deed *next, **link; /* among the owner's */
    void (*abandon)(void *lock);
    size_t depth;
};

/* Attached to a task from its first deed on. */
struct task_deeds {
    struct attachment attachment;
    struct deed *newest;
};

/* The deeds of this kernel thread's tasks, by lock. It has at least as many slots as deeds, unless
 * memory is short, and keeps no memory while it is empty. */
struct table {
    struct deed **slots; /* NULL while the one below is enough */
    struct deed *only_slot;
    size_t slot_count, count;
};

enum { FEW = 8 };

static THREAD_LOCAL struct table deeds_here;

static struct deed **slot_of(struct table *table, const void *lock)
{
    uint64_t hash = (uintptr_t)lock * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return table->slots ? &table->slots[hash & (table->slot_count - 1)] : &table->only_slot;
}

static void insert(struct table *table, struct deed *deed)
{
    struct deed **slot = slot_of(table, deed->lock);
    deed->next_in_slot = *slot;
    *slot = deed;
    table->count++;
}

static void grow(struct table *table)
{
    struct table larger = {.slot_count = table->slots ? 4 * table->slot_count : (size_t)4 * FEW};
    larger.slots = cogo_alloc_aligned(larger.slot_count * sizeof(struct deed *));
    if (!larger.slots)
        return;
    struct deed **slots = table->slots ? table->slots : &table->only_slot;
    for (size_t i = 0; larger.count < table->count; i++) {
        for (struct deed *deed = slots[i], *next; deed; deed = next) {
            next = deed->next_in_slot;
            insert(&larger, deed);
        }
    }
    cogo_free(table->slots);
    *table = larger;
}

/* The link to the lock's deed, or else the one that ends its slot. NULL stands for any owner. */
static struct deed **link_to(const void *lock, const co_task *owner)
{
    struct deed **link = slot_of(cogo_home_local(&deeds_here), lock);
    while (*link && ((*link)->lock != lock || (owner && (*link)->owner != owner)))
        link = &(*link)->next_in_slot;
    return link;
}

static void destroy(struct deed *deed)
{
    *deed->link = deed->next;
    if (deed->next)
        deed->next->link = deed->link;
    *link_to(deed->lock, deed->owner) = deed->next_in_slot;
    struct table *table = cogo_home_local(&deeds_here);
    if (!--table->count && table->slots) {
        cogo_free(table->slots);
        *table = (struct table){0};
    }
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
    const struct deed *deed = *link_to(lock, NULL);
    return deed ? deed->owner : NULL;
}

void cogo_deed_take(co_task *self, void *lock, void (*abandon)(void *lock))
{
    task_gains_thread_lock(self);
    struct deed *deed = *link_to(lock, self);
    if (deed) {
        deed->depth++;
        return;
    }
    task_pin(self);
    struct task_deeds *deeds = deeds_of(self);
    deed = deeds ? cogo_alloc(sizeof *deed) : NULL;
    if (!deed)
        return;
    *deed = (struct deed){lock, self, NULL, deeds->newest, &deeds->newest, abandon, 1};
    struct table *table = cogo_home_local(&deeds_here);
    if (table->count >= FEW && table->count >= table->slot_count)
        grow(table);
    insert(table, deed);
    if (deed->next)
        deed->next->link = &deed->next;
    deeds->newest = deed;
}

void cogo_deed_give_up(co_task *self, const void *lock)
{
    struct deed *deed = *link_to(lock, self);
    if (deed && !--deed->depth)
        destroy(deed);
    task_loses_thread_lock(self);
}
