/* libc links the robust mutexes of a thread in a list, which the kernel walks when that thread
 * dies. A task gets a stretch of its thread's list, between two mutexes of ours that are never
 * locked:
 *
 *   head -> [front -> mutex -> mutex -> back] -> [front -> mutex -> back] -> head
 *
 * Locking and unlocking write to a mutex's neighbours. So a task that unmaps or overwrites a mutex
 * that it holds can harm only itself, as a thread would. Each mutex carries the tag of its stretch,
 * and so has one owner at whatever address it is mapped.
 *
 * The process may be killed at any instruction. A held mutex is therefore always in the list, or is
 * named as the head's pending operation. */
#include "hooks/pthread/robust.h"

#include "base/memory.h"
#include "base/sys.h"
#include "hooks/pthread/holder.h"
#include "hooks/pthread/keys.h"

#include <linux/futex.h>

struct stretch {
    struct attachment attachment;
    pthread_mutex_t front, back;
    uint32_t tag; /* 0 while the stretch is in no list */
    pid_t thread;
    struct robust_list_head *head;
    const struct stretch *next_orphan;
};

/* The stretches of tasks that have ended with a mutex that could not be released. They keep their
 * tags for good, or libc would take every task of the thread for that mutex's owner. */
static _Atomic(const struct stretch *) orphans;

static __pthread_list_t *node_of(pthread_mutex_t *mutex)
{
    return &mutex->__data.__list;
}

static __pthread_list_t *link_to(pthread_mutex_t *mutex)
{
    return (__pthread_list_t *)&node_of(mutex)->__next;
}

/* The kernel reads the list as a signal handler would, hence the fences. */
static void keep_order(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

UNSANITIZED static void set_pending(const struct stretch *stretch, __pthread_list_t *link)
{
    keep_order();
    stretch->head->list_op_pending = (struct robust_list *)link;
    keep_order();
}

UNSANITIZED static void join(__pthread_list_t *before, __pthread_list_t *link)
{
    robust_neighbour(link)->__prev = (__pthread_list_t *)&before->__next;
    keep_order();
    before->__next = link;
    keep_order();
}

UNSANITIZED static void insert_after(__pthread_list_t *before, __pthread_list_t *link)
{
    join(robust_neighbour(link), before->__next);
    join(before, link);
}

UNSANITIZED static void take_out(pthread_mutex_t *mutex)
{
    join(robust_neighbour(node_of(mutex)->__prev), node_of(mutex)->__next);
}

static void remove_ends(struct stretch *stretch)
{
    take_out(&stretch->front);
    take_out(&stretch->back);
}

/* An owner record reserves each tag in use. No lock has an odd address. */
static void *key_of(uint32_t tag)
{
    return (void *)((uintptr_t)tag << 1 | 1);
}

/* Each thread begins elsewhere, since a mutex keeps the tag of a process that has died. */
static uint32_t new_tag(pid_t thread)
{
    static THREAD_LOCAL uint32_t tags_made;
    uint32_t *made = cogo_home_local(&tags_made);
    uint32_t tag;
    do
        tag = (uint32_t)thread * UINT32_C(0x9e3779b1) + ++*made;
    while (!tag || cogo_recorded_owner(key_of(tag)));
    return tag;
}

/* The kernel adds 0 to the word, and wakes nobody. */
static bool is_writable(void *word)
{
    uint32_t unused = 0;
    return sys(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
               FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0xfffU)) != -EFAULT;
}

UNSANITIZED static bool is_intact(const struct stretch *stretch, pthread_mutex_t *mutex)
{
    return is_writable(&mutex->__data.__lock) && is_writable(&node_of(mutex)->__next) &&
           robust_holder(mutex) == stretch->thread &&
           load_relaxed(robust_tag(mutex)) == stretch->tag;
}

/* Fails if the kernel has waiters for a mutex that inherits priority. Only it can release that. */
static bool declare_owner_dead(pthread_mutex_t *mutex, pid_t thread)
{
    int *word = &mutex->__data.__lock;
    uint32_t tag = atomic_exchange_explicit(robust_tag(mutex), 0, memory_order_relaxed);
    /* The thread lives on, and libc would let it unlock a recursive mutex that bears its id. */
    __atomic_store_n(&mutex->__data.__owner, 0, __ATOMIC_RELAXED);
    happens_before(mutex);
    sanitizer_release(mutex);
    /* Seq_cst, twice: as lot.h says. With the bit for waiters set, each unlock wakes the next. */
    if (kind_of(mutex) & KIND_INHERITS_PRIORITY) {
        if (!__atomic_compare_exchange_n(word, &thread, FUTEX_OWNER_DIED, false, __ATOMIC_SEQ_CST,
                                         __ATOMIC_SEQ_CST)) {
            store_relaxed(robust_tag(mutex), tag);
            return false;
        }
    } else {
        __atomic_exchange_n(word, (int)(FUTEX_OWNER_DIED | FUTEX_WAITERS), __ATOMIC_SEQ_CST);
        sys(SYS_futex, word, FUTEX_WAKE, 1);
    }
    lot_wake(mutex, 1);
    return true;
}

/* Does for a task that ends what the kernel does for a thread, and likewise stops at a mutex that
 * is gone. One that cannot be released stays in the thread's list. Returns whether all are free. */
UNSANITIZED static bool abandon(struct stretch *stretch)
{
    __pthread_list_t *before = node_of(&stretch->front);
    for (__pthread_list_t *link; (link = before->__next) != link_to(&stretch->back);) {
        pthread_mutex_t *mutex =
            container_of(robust_neighbour(link), pthread_mutex_t, __data.__list);
        if (!is_intact(stretch, mutex))
            break;
        set_pending(stretch, link);
        before->__next = node_of(mutex)->__next;
        keep_order();
        if (!declare_owner_dead(mutex, stretch->thread)) {
            join(before, link);
            before = node_of(mutex);
        }
        set_pending(stretch, NULL);
    }
    bool all = node_of(&stretch->front)->__next == link_to(&stretch->back);
    join(before, link_to(&stretch->back));
    remove_ends(stretch);
    return all;
}

static void add_orphan(struct stretch *stretch)
{
    stretch->next_orphan = load_relaxed(&orphans);
    /* Release: pairs with the load in is_orphaned. */
    while (!atomic_compare_exchange_weak_explicit(&orphans, &stretch->next_orphan, stretch,
                                                  memory_order_release, memory_order_relaxed))
        ;
}

static bool is_orphaned(uint32_t tag, pid_t thread)
{
    /* Acquire: pairs with add_orphan. */
    const struct stretch *each = atomic_load_explicit(&orphans, memory_order_acquire);
    while (each && (each->tag != tag || each->thread != thread))
        each = each->next_orphan;
    return each != NULL;
}

static void finish(co_task *task, struct attachment *attachment)
{
    struct stretch *stretch = container_of(attachment, struct stretch, attachment);
    /* A thread holds its mutexes until those have run, and they may unlock some. */
    if (stretch->tag)
        cogo_keys_run_destructors(task);
    /* A child of fork holds none of its parent's. */
    bool released = !stretch->tag || stretch->thread != sys(SYS_gettid) || abandon(stretch);
    cogo_task_detach(task, attachment);
    if (released)
        cogo_free(stretch);
    else
        add_orphan(stretch);
}

static const struct attachment_kind stretch_kind = {.finish = finish};

uint64_t cogo_robust_owner(pthread_mutex_t *mutex)
{
    uint32_t tag = load_relaxed(robust_tag(mutex));
    const co_task *owner = cogo_recorded_owner(key_of(tag));
    if (owner)
        return owner->id;
    return tag && is_orphaned(tag, robust_holder(mutex)) ? ENDED_OWNER : 0;
}

/* For a mutex that is the first of the thread's list. */
UNSANITIZED static void begin_around(struct stretch *stretch, pthread_mutex_t *mutex)
{
    stretch->thread = robust_holder(mutex);
    stretch->tag = new_tag(stretch->thread);
    stretch->head = (struct robust_list_head *)node_of(mutex)->__prev;
    insert_after(robust_neighbour(node_of(mutex)->__prev), link_to(&stretch->front));
    insert_after(node_of(mutex), link_to(&stretch->back));
}

UNSANITIZED static void move_into(struct stretch *stretch, pthread_mutex_t *mutex)
{
    __pthread_list_t *front = node_of(&stretch->front);
    __pthread_list_t *link = robust_neighbour(node_of(mutex)->__prev)->__next;
    set_pending(stretch, link);
    take_out(mutex);
    /* It has been initialised again while it was held, and must not come to follow itself. */
    if (robust_neighbour(front->__next) == node_of(mutex))
        join(front, link_to(&stretch->back));
    insert_after(front, link);
    set_pending(stretch, NULL);
}

void cogo_robust_own(co_task *self, pthread_mutex_t *mutex)
{
    struct stretch *stretch = (struct stretch *)task_attachment(self, &stretch_kind);
    bool is_new = !stretch;
    if (is_new && (stretch = cogo_alloc(sizeof *stretch)))
        *stretch = (struct stretch){.attachment.kind = &stretch_kind};
    if (!stretch) {
        task_gains_thread_lock(self);
        task_pin(self);
        return;
    }
    if (stretch->tag) {
        move_into(stretch, mutex);
    } else {
        begin_around(stretch, mutex);
        cogo_owner_record_add(self, key_of(stretch->tag));
    }
    /* After the owner record, so that the record is still there when the stretch is finished. */
    if (is_new)
        cogo_task_attach(self, &stretch->attachment);
    store_relaxed(robust_tag(mutex), stretch->tag);
}

void cogo_robust_disown(co_task *self, pthread_mutex_t *mutex)
{
    struct stretch *stretch = (struct stretch *)task_attachment(self, &stretch_kind);
    store_relaxed(robust_tag(mutex), 0);
    if (!stretch || node_of(mutex)->__prev != link_to(&stretch->front) ||
        node_of(mutex)->__next != link_to(&stretch->back))
        return;
    cogo_owner_record_drop(self, key_of(stretch->tag));
    /* The mapping through which it was locked may be gone. */
    uintptr_t flag = (uintptr_t)node_of(&stretch->front)->__next & 1;
    join(node_of(&stretch->front), (__pthread_list_t *)((uintptr_t)link_to(mutex) | flag));
    join(node_of(mutex), link_to(&stretch->back));
    remove_ends(stretch);
    stretch->tag = 0;
}
