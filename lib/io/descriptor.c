/* The table from descriptor numbers to entries.
 *
 * The low numbers have a fixed array. The table for the others is read under RCU, and is replaced
 * by a larger copy as it grows. Threads of the program read it inside liburcu's read lock. Workers
 * do not, because liburcu would register every thread identity that their tasks use. They are
 * covered by a quiescent state instead: a replaced table is kept until the runtime has stopped.
 * Each table is eight times the size of the last, so those that are kept add a seventh at most.
 *
 * The program may use the same liburcu, so we never wait for its readers or its locks while anyone
 * may be waiting for us, and we leave its fork protocol to the program. A child of fork may find
 * liburcu's locks taken for good, so it does not call liburcu, and keeps all of its tables. */
#include "io/descriptor.h"

#include "base/futex.h"
#include "base/memory.h"
#include "base/sandbox.h"
#include "base/sanitizer.h"
#include "sched/operations.h"

#include <fcntl.h>
#include <urcu/urcu-bp.h>

enum { LOW_NUMBERS = 1024, GROWTH = 8 };

typedef _Atomic(struct descriptor *) entry_slot;

struct descriptor_table {
    size_t size;
    struct descriptor_table *replaced; /* the one before it, unless that has been detached */
    entry_slot entries[];
};

static entry_slot low_entries[LOW_NUMBERS];
static _Atomic(struct descriptor_table *) table;
static _Atomic(struct descriptor *) newest_entry;
static struct thread_lock writers;
static bool is_forked_child;
/* Stands for the grace period, which ThreadSanitizer cannot see. */
static char grace_token;

_Atomic bool cogo_descriptors_are_tracked;
_Atomic size_t cogo_descriptors_end;

/* liburcu and malloc take locks. Hooks must not switch tasks beneath them, and those locks order no
 * tasks. */
static void begin_foreign_code(void)
{
    switching_disable();
    sanitizer_hide_begin();
}

static void end_foreign_code(void)
{
    sanitizer_hide_end();
    switching_enable();
}

static struct descriptor *find_in_table(int fd)
{
    /* Acquire, twice: pairs with the releases that publish a table and an entry. */
    struct descriptor_table *now = atomic_load_explicit(&table, memory_order_acquire);
    return now && (size_t)fd < now->size
               ? atomic_load_explicit(&now->entries[fd], memory_order_acquire)
               : NULL;
}

static NOINLINE struct descriptor *find_under_read_lock(int fd)
{
    begin_foreign_code();
    urcu_bp_read_lock();
    struct descriptor *entry = find_in_table(fd);
    sanitizer_release(&grace_token);
    urcu_bp_read_unlock();
    end_foreign_code();
    return entry;
}

ALWAYS_INLINE struct descriptor *find(int fd)
{
    /* Acquire: pairs with the release that publishes an entry. */
    if ((unsigned)fd < LOW_NUMBERS)
        return atomic_load_explicit(&low_entries[fd], memory_order_acquire);
    if ((on_executor() && !on_local_executor()) || is_forked_child)
        return find_in_table(fd);
    return (size_t)fd < load_relaxed(&cogo_descriptors_end) ? find_under_read_lock(fd) : NULL;
}

struct descriptor *cogo_descriptor_find(int fd)
{
    return find(fd);
}

/* Under the writers' lock. */
static int grow_to_hold(int fd)
{
    /* A wild number must not size the table. */
    if (sys(SYS_fcntl, fd, F_GETFD) < 0)
        return -EBADF;
    struct descriptor_table *old = load_relaxed(&table);
    size_t size = LOW_NUMBERS;
    while (size <= (size_t)fd)
        size *= GROWTH;
    struct descriptor_table *grown = cogo_alloc_aligned(sizeof *grown + size * sizeof(entry_slot));
    if (!grown)
        return -ENOMEM;
    grown->size = size;
    grown->replaced = old;
    for (size_t i = LOW_NUMBERS; old && i < old->size; i++)
        store_relaxed(&grown->entries[i], load_relaxed(&old->entries[i]));
    /* Release: pairs with find_in_table. */
    atomic_store_explicit(&table, grown, memory_order_release);
    return 0;
}

/* Under the writers' lock. */
static int add_entry(int fd, struct descriptor **entry)
{
    struct descriptor_table *now = load_relaxed(&table);
    int error = fd < LOW_NUMBERS || (now && (size_t)fd < now->size) ? 0 : grow_to_hold(fd);
    if (error)
        return error;
    entry_slot *slot = fd < LOW_NUMBERS ? &low_entries[fd] : &load_relaxed(&table)->entries[fd];
    *entry = load_relaxed(slot);
    if (*entry)
        return 0;
    *entry = cogo_alloc_aligned(sizeof **entry);
    if (!*entry)
        return -ENOMEM;
    (*entry)->fd = fd;
    (*entry)->older = load_relaxed(&newest_entry);
    if ((size_t)fd >= load_relaxed(&cogo_descriptors_end))
        store_relaxed(&cogo_descriptors_end, (size_t)fd + 1);
    /* Release, twice: pairs with cogo_descriptors_visit and with cogo_descriptor_find. */
    atomic_store_explicit(&newest_entry, *entry, memory_order_release);
    atomic_store_explicit(slot, *entry, memory_order_release);
    return 0;
}

static NOINLINE int make_entry(int fd, struct descriptor **entry)
{
    if (fd < 0)
        return -EBADF;
    begin_foreign_code();
    thread_lock(&writers);
    int error = add_entry(fd, entry);
    thread_unlock(&writers);
    end_foreign_code();
    return error;
}

int cogo_descriptor_get(int fd, struct descriptor **entry)
{
    *entry = find(fd);
    return likely(*entry) ? 0 : make_entry(fd, entry);
}

void cogo_descriptors_visit(void (*visit)(struct descriptor *entry, void *arg), void *arg)
{
    /* Acquire: pairs with the release in add_entry. */
    struct descriptor *entry = atomic_load_explicit(&newest_entry, memory_order_acquire);
    for (; entry; entry = entry->older)
        visit(entry, arg);
}

struct descriptor_table *cogo_descriptor_tables_detach(void)
{
    struct descriptor_table *replaced = NULL;
    thread_lock(&writers);
    struct descriptor_table *now = load_relaxed(&table);
    /* liburcu aborts if a sandbox has taken membarrier away. */
    if (now && now->replaced && !is_forked_child && !lacks_membarrier()) {
        replaced = now->replaced;
        now->replaced = NULL;
    }
    thread_unlock(&writers);
    return replaced;
}

void cogo_descriptor_tables_free(struct descriptor_table *replaced)
{
    if (!replaced)
        return;
    begin_foreign_code();
    /* A caller that is inside a read lock of its own would wait for itself. */
    bool is_reader = urcu_bp_read_ongoing();
    if (!is_reader)
        urcu_bp_synchronize_rcu();
    sanitizer_acquire(&grace_token);
    end_foreign_code();
    for (struct descriptor_table *next; replaced && !is_reader; replaced = next) {
        next = replaced->replaced;
        cogo_free(replaced);
    }
}

static void forget_mode(struct descriptor *entry, void *unused)
{
    (void)unused;
    spin_lock(&entry->lock);
    descriptor_forget_mode(entry);
    spin_unlock(&entry->lock);
}

void cogo_descriptors_share(void)
{
    cogo_descriptors_visit(forget_mode, NULL);
}

void cogo_descriptors_forget(void)
{
    is_forked_child = true;
    writers = (struct thread_lock){0};
    for (size_t fd = 0; fd < LOW_NUMBERS && fd < load_relaxed(&cogo_descriptors_end); fd++)
        store_relaxed(&low_entries[fd], NULL);
    store_relaxed(&table, NULL);
    store_relaxed(&newest_entry, NULL);
    store_relaxed(&cogo_descriptors_end, 0);
}
