/* Inherited values. A task points to a table that never changes while it is shared, so a spawn
 * passes it on by counting one reference, whatever the depth of the family. A set makes a new
 * table. The tables share the values in the same way, and whoever drops a value's last reference
 * destroys it. */
#include "sched/spawn.h"

#include "base/memory.h"
#include "sched/thread_wait.h"
#include "sched/wait.h"
#include "values/local.h"

#include <cogo/local.h>

struct binding {
    _Atomic size_t references;
    const co_inherited *key;
    void *value;
};

struct table {
    _Atomic size_t references;
    size_t count;
    struct binding *bindings[]; /* oldest first */
};

struct inheritance {
    struct attachment attachment;
    struct table *table;
};

static void retain(_Atomic size_t *references)
{
    atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* Returns true for the last reference. */
static bool release(_Atomic size_t *references)
{
    happens_before(references);
    /* Acq_rel: pairs with itself, so that every use of a value precedes its destructor. */
    if (atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) != 1)
        return false;
    happens_after(references);
    return true;
}

static void release_binding(struct binding *binding)
{
    if (!release(&binding->references))
        return;
    if (binding->key->destructor)
        binding->key->destructor(binding->value);
    cogo_free(binding);
}

static void release_table(struct table *table)
{
    if (!table || !release(&table->references))
        return;
    for (size_t i = table->count; i--;)
        release_binding(table->bindings[i]);
    cogo_free(table);
}

/* Ends one value, or else the attachment. Local values go first, whenever they were set. The last
 * task to have a table shortens it in place, so that a destructor still finds the older values. */
static void finish(co_task *task, struct attachment *attachment)
{
    if (cogo_locals_finish_one(task))
        return;
    struct inheritance *inheritance = container_of(attachment, struct inheritance, attachment);
    struct table *table = inheritance->table;
    bool is_last = table && release(&table->references);
    if (is_last && table->count) {
        retain(&table->references);
        release_binding(table->bindings[--table->count]);
        return;
    }
    /* First, as the program's allocator may ask for a value. */
    cogo_task_detach(task, attachment);
    if (is_last)
        cogo_free(table);
    cogo_free(inheritance);
}

static bool copy_for_child(const struct attachment *own, struct attachment **copy)
{
    const struct inheritance *inheritance = container_of(own, struct inheritance, attachment);
    *copy = NULL;
    if (!inheritance->table || !inheritance->table->count)
        return true;
    struct inheritance *childs = cogo_alloc(sizeof *childs);
    if (!childs)
        return false;
    *childs = (struct inheritance){.attachment.kind = own->kind, .table = inheritance->table};
    *copy = &childs->attachment;
    return true;
}

static void grant(co_task *task, struct attachment *copy)
{
    retain(&container_of(copy, struct inheritance, attachment)->table->references);
    cogo_task_attach(task, copy);
}

static const struct attachment_kind inheritance_kind = {
    .finish = finish, .copy = copy_for_child, .grant = grant};

static struct inheritance *inheritance_of(const co_task *task)
{
    struct attachment *attachment = task ? task_attachment(task, &inheritance_kind) : NULL;
    return attachment ? container_of(attachment, struct inheritance, attachment) : NULL;
}

static struct inheritance *new_inheritance(void)
{
    struct inheritance *inheritance = cogo_alloc(sizeof *inheritance);
    if (inheritance)
        *inheritance = (struct inheritance){.attachment.kind = &inheritance_kind};
    return inheritance;
}

void *co_inherited_get(const co_inherited *key)
{
    const struct inheritance *own = inheritance_of(wait_self());
    for (size_t i = 0; own && own->table && i < own->table->count; i++)
        if (own->table->bindings[i]->key == key)
            return own->table->bindings[i]->value;
    return NULL;
}

/* A copy of `old` in which the key has this value. Returns NULL if memory is short. */
static struct table *table_with(const struct table *old, const co_inherited *key, void *value)
{
    size_t count = old ? old->count : 0;
    struct table *table = cogo_alloc(sizeof *table + (count + 1) * sizeof(struct binding *));
    struct binding *binding = table && value ? cogo_alloc(sizeof *binding) : NULL;
    if (!table || (value && !binding)) {
        cogo_free(table);
        return NULL;
    }
    *table = (struct table){.references = 1};
    for (size_t i = 0; i < count; i++) {
        if (old->bindings[i]->key != key) {
            retain(&old->bindings[i]->references);
            table->bindings[table->count++] = old->bindings[i];
        }
    }
    if (binding) {
        *binding = (struct binding){.references = 1, .key = key, .value = value};
        table->bindings[table->count++] = binding;
    }
    return table;
}

int co_inherited_set(const co_inherited *key, void *value)
{
    if (!key || key->reserved[0] || key->reserved[1])
        return -EINVAL;
    if (value == co_inherited_get(key))
        return 0;
    check_object_wait(value, "an inherited value");
    co_task *self = wait_self();
    struct inheritance *own = inheritance_of(self);
    if (!own) {
        own = attachments_will_finish(self) ? new_inheritance() : NULL;
        if (!own)
            return -ENOMEM;
        cogo_task_attach(self, &own->attachment);
    }
    struct table *old = own->table;
    struct table *table = table_with(old, key, value);
    if (!table)
        return -ENOMEM;
    if (!load_relaxed(&cogo_inheritance_in_use))
        store_relaxed(&cogo_inheritance_in_use, true);
    own->table = table;
    release_table(old);
    return 0;
}
