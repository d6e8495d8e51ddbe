#include "io/descriptor.h"

#include "base/futex.h"
#include "base/memory.h"
#include "base/sandbox.h"
#include "base/sanitizer.h"

#include <fcntl.h>
#include <urcu/urcu-bp.h>

enum { FIRST_SIZE = 1024, GROWTH = 8 };

struct table {
    size_t size;
    _Atomic(struct descriptor *) entries[];
};

static _Atomic(struct table *) table;
static struct thread_lock writers;
/* Stands for the grace period, which ThreadSanitizer cannot see. */
static char grace_token;

_Atomic bool cogo_descriptors_are_tracked;
_Atomic size_t cogo_descriptors_end;

/* liburcu locks and polls. Hooks must not switch tasks beneath it, and its locks order no tasks. */
static void allow_switches(int change)
{
    struct worker *worker = current_worker();
    if (worker)
        worker->no_switch -= change;
    if (change < 0)
        sanitizer_hide_begin();
    else
        sanitizer_hide_end();
}

struct descriptor *cogo_descriptor_find(int fd)
{
    allow_switches(-1);
    urcu_bp_read_lock();
    /* Acquire, twice: pairs with the releases that publish a table and an entry. */
    struct table *now = atomic_load_explicit(&table, memory_order_acquire);
    struct descriptor *entry = now && (size_t)fd < now->size
                                   ? atomic_load_explicit(&now->entries[fd], memory_order_acquire)
                                   : NULL;
    sanitizer_release(&grace_token);
    urcu_bp_read_unlock();
    allow_switches(1);
    return entry;
}

/* Under the writers' lock. */
static int grow_to_hold(int fd)
{
    /* A wild number must not size the table. */
    if (sys(SYS_fcntl, fd, F_GETFD) < 0)
        return -EBADF;
    struct table *old = load_relaxed(&table);
    size_t size = FIRST_SIZE;
    while (size <= (size_t)fd)
        size *= GROWTH;
    struct table *grown = cogo_alloc_aligned(sizeof *grown + size * sizeof grown->entries[0]);
    if (!grown)
        return -ENOMEM;
    grown->size = size;
    for (size_t i = 0; old && i < old->size; i++)
        store_relaxed(&grown->entries[i], load_relaxed(&old->entries[i]));
    /* Release: pairs with cogo_descriptor_find. */
    atomic_store_explicit(&table, grown, memory_order_release);
    /* liburcu aborts if a sandbox has taken membarrier away, so the old table stays then. */
    if (old && !lacks_membarrier()) {
        int saved = errno;
        urcu_bp_synchronize_rcu();
        errno = saved;
        sanitizer_acquire(&grace_token);
        cogo_free(old);
    }
    return 0;
}

static int add_entry(int fd, struct descriptor **entry)
{
    struct table *now = load_relaxed(&table);
    int error = now && (size_t)fd < now->size ? 0 : grow_to_hold(fd);
    if (error)
        return error;
    _Atomic(struct descriptor *) *slot = &load_relaxed(&table)->entries[fd];
    *entry = load_relaxed(slot);
    if (*entry)
        return 0;
    *entry = cogo_alloc_aligned(sizeof **entry);
    if (!*entry)
        return -ENOMEM;
    (*entry)->fd = fd;
    if ((size_t)fd >= load_relaxed(&cogo_descriptors_end))
        store_relaxed(&cogo_descriptors_end, (size_t)fd + 1);
    /* Release: pairs with cogo_descriptor_find. */
    atomic_store_explicit(slot, *entry, memory_order_release);
    return 0;
}

int cogo_descriptor_get(int fd, struct descriptor **entry)
{
    if (fd < 0)
        return -EBADF;
    *entry = cogo_descriptor_find(fd);
    if (likely(*entry))
        return 0;
    allow_switches(-1);
    thread_lock(&writers);
    int error = add_entry(fd, entry);
    thread_unlock(&writers);
    allow_switches(1);
    return error;
}

void cogo_descriptors_visit(void (*visit)(struct descriptor *entry, void *arg), void *arg)
{
    thread_lock(&writers);
    struct table *now = load_relaxed(&table);
    for (size_t fd = 0; now && fd < now->size; fd++) {
        struct descriptor *entry = load_relaxed(&now->entries[fd]);
        if (entry)
            visit(entry, arg);
    }
    thread_unlock(&writers);
}

void cogo_descriptors_before_fork(void)
{
    allow_switches(-1);
    thread_lock(&writers);
    urcu_bp_before_fork();
}

static void forget_mode(struct descriptor *entry, void *unused)
{
    (void)unused;
    spin_lock(&entry->lock);
    descriptor_forget_mode(entry);
    spin_unlock(&entry->lock);
}

void cogo_descriptors_after_fork(bool in_child)
{
    if (in_child) {
        urcu_bp_after_fork_child();
        store_relaxed(&table, NULL);
        store_relaxed(&cogo_descriptors_end, 0);
    } else {
        urcu_bp_after_fork_parent();
    }
    thread_unlock(&writers);
    /* The child shares our descriptors' modes, and is most likely to change one as it starts. */
    cogo_descriptors_visit(forget_mode, NULL);
    allow_switches(1);
}
