/* Task-local values: a short array in an attachment, oldest first, with no NULL value in it. */
#include "values/local.h"

#include "base/memory.h"
#include "sched/thread_wait.h"
#include "sched/wait.h"

#include <cogo/local.h>

#include <string.h>

struct locals {
    struct attachment attachment;
    size_t count, capacity;
    struct entry {
        const co_local *key;
        void *value;
    } * entries;
};

/* Ends one value, or else the attachment: a destructor may have attached something newer. */
static void finish_locals(co_task *task, struct attachment *attachment)
{
    struct locals *locals = container_of(attachment, struct locals, attachment);
    if (locals->count) {
        struct entry last = locals->entries[--locals->count];
        if (last.key->destructor)
            last.key->destructor(last.value);
        return;
    }
    cogo_task_detach(task, attachment);
    cogo_free(locals->entries);
    cogo_free(locals);
}

static const struct attachment_kind locals_kind = {.finish = finish_locals};

static struct locals *locals_of(const co_task *task)
{
    struct attachment *attachment = task_attachment(task, &locals_kind);
    return attachment ? container_of(attachment, struct locals, attachment) : NULL;
}

bool cogo_locals_finish_one(co_task *task)
{
    struct locals *locals = locals_of(task);
    if (locals)
        finish_locals(task, &locals->attachment);
    return locals != NULL;
}

static struct entry *find(const struct locals *locals, const co_local *key)
{
    for (size_t i = 0; locals && i < locals->count; i++)
        if (locals->entries[i].key == key)
            return &locals->entries[i];
    return NULL;
}

static struct locals *attach_locals(co_task *self)
{
    struct locals *locals = attachments_will_finish(self) ? cogo_alloc(sizeof *locals) : NULL;
    if (locals) {
        *locals = (struct locals){.attachment.kind = &locals_kind};
        cogo_task_attach(self, &locals->attachment);
    }
    return locals;
}

static bool make_room(struct locals *locals)
{
    if (locals->count < locals->capacity)
        return true;
    size_t capacity = locals->capacity ? 2 * locals->capacity : 4;
    struct entry *entries = cogo_realloc(locals->entries, capacity * sizeof *entries);
    if (entries) {
        locals->entries = entries;
        locals->capacity = capacity;
    }
    return entries;
}

void *co_local_get(const co_local *key)
{
    struct entry *entry = find(locals_of(wait_self()), key);
    return entry ? entry->value : NULL;
}

int co_local_set(const co_local *key, void *value)
{
    if (!key)
        return -EINVAL;
    co_task *self = wait_self();
    struct locals *locals = locals_of(self);
    struct entry *entry = find(locals, key);
    if (entry && value) {
        entry->value = value;
    } else if (entry) {
        size_t later = (size_t)(locals->entries + --locals->count - entry);
        memmove(entry, entry + 1, later * sizeof *entry);
    } else if (value) {
        locals = locals ? locals : attach_locals(self);
        if (!locals || !make_room(locals))
            return -ENOMEM;
        locals->entries[locals->count++] = (struct entry){key, value};
    }
    return 0;
}
