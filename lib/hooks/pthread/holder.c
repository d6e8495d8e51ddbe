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

struct owner_record {
    void *lock;
    co_task *owner;
    struct owner_record *next_in_slot;
    struct owner_record *next, **link; /* among the owner's */
    size_t depth;
};

/* Attached to a task from its first owner record on. */
struct task_records {
    struct attachment attachment;
    struct owner_record *newest;
};

/* The owner records of this kernel thread's tasks, by lock. It has at least as many slots as owner
 * records, unless memory is short, and keeps no memory while it is empty. */
struct table {
    struct owner_record **slots; /* NULL while the one below is enough */
    struct owner_record *only_slot;
    size_t slot_count, count;
};

enum { FEW = 8 };

static THREAD_LOCAL struct table records_here;

static struct owner_record **slot_of(struct table *table, const void *lock)
{
    uint64_t hash = (uintptr_t)lock * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    return table->slots ? &table->slots[hash & (table->slot_count - 1)] : &table->only_slot;
}

static void insert(struct table *table, struct owner_record *record)
{
    struct owner_record **slot = slot_of(table, record->lock);
    record->next_in_slot = *slot;
    *slot = record;
    table->count++;
}

static void grow(struct table *table)
{
    struct table larger = {.slot_count = table->slots ? 4 * table->slot_count : (size_t)4 * FEW};
    larger.slots = cogo_alloc_aligned(larger.slot_count * sizeof(struct owner_record *));
    if (!larger.slots)
        return;
    struct owner_record **slots = table->slots ? table->slots : &table->only_slot;
    for (size_t i = 0; larger.count < table->count; i++) {
        for (struct owner_record *record = slots[i], *next; record; record = next) {
            next = record->next_in_slot;
            insert(&larger, record);
        }
    }
    cogo_free(table->slots);
    *table = larger;
}

/* The link to the lock's owner record, or else the one that ends its slot. NULL stands for any
 * owner. */
static struct owner_record **link_to(const void *lock, const co_task *owner)
{
    struct owner_record **link = slot_of(cogo_home_local(&records_here), lock);
    while (*link && ((*link)->lock != lock || (owner && (*link)->owner != owner)))
        link = &(*link)->next_in_slot;
    return link;
}

static void destroy(struct owner_record *record)
{
    *record->link = record->next;
    if (record->next)
        record->next->link = record->link;
    *link_to(record->lock, record->owner) = record->next_in_slot;
    struct table *table = cogo_home_local(&records_here);
    if (!--table->count && table->slots) {
        cogo_free(table->slots);
        *table = (struct table){0};
    }
    task_unpin(record->owner);
    cogo_free(record);
}

static void finish(co_task *task, struct attachment *attachment)
{
    struct task_records *records = container_of(attachment, struct task_records, attachment);
    for (struct owner_record *record = records->newest, *next; record; record = next) {
        next = record->next;
        destroy(record);
    }
    cogo_task_detach(task, attachment);
    cogo_free(records);
}

static const struct attachment_kind records_kind = {.finish = finish};

static struct task_records *records_of(co_task *self)
{
    struct attachment *attachment = task_attachment(self, &records_kind);
    if (attachment)
        return container_of(attachment, struct task_records, attachment);
    struct task_records *records = cogo_alloc(sizeof *records);
    if (records) {
        *records = (struct task_records){{.kind = &records_kind}, NULL};
        cogo_task_attach(self, &records->attachment);
    }
    return records;
}

co_task *cogo_recorded_owner(const void *lock)
{
    const struct owner_record *record = *link_to(lock, NULL);
    return record ? record->owner : NULL;
}

void cogo_owner_record_add(co_task *self, void *lock)
{
    task_gains_thread_lock(self);
    struct owner_record *record = *link_to(lock, self);
    if (record) {
        record->depth++;
        return;
    }
    task_pin(self);
    struct task_records *records = records_of(self);
    record = records ? cogo_alloc(sizeof *record) : NULL;
    if (!record)
        return;
    *record = (struct owner_record){lock, self, NULL, records->newest, &records->newest, 1};
    struct table *table = cogo_home_local(&records_here);
    if (table->count >= FEW && table->count >= table->slot_count)
        grow(table);
    insert(table, record);
    if (record->next)
        record->next->link = &record->next;
    records->newest = record;
}

void cogo_owner_record_drop(co_task *self, const void *lock)
{
    struct owner_record *record = *link_to(lock, self);
    if (record && !--record->depth)
        destroy(record);
    task_loses_thread_lock(self);
}
