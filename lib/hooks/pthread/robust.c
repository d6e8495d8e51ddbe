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

#include <linux/futex.h>

struct stretch {
    struct attachment attachment;
    pthread_mutex_t front, back;
    uint32_t tag; /* 0 while the stretch is in no list */
    pid_t thread;
    struct robust_list_head *head;
};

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
    stretch->tag = 0;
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
    store_relaxed(robust_tag(mutex), 0);
    happens_before(mutex);
    sanitizer_release(mutex);
    /* Seq_cst, twice: as lot.h says. With the bit for waiters set, each unlock wakes the next. */
    if (kind_of(mutex) & KIND_INHERITS_PRIORITY) {
        if (!__atomic_compare_exchange_n(word, &thread, FUTEX_OWNER_DIED, false, __ATOMIC_SEQ_CST,
                                         __ATOMIC_SEQ_CST))
            return false;
    } else {
        __atomic_exchange_n(word, (int)(FUTEX_OWNER_DIED | FUTEX_WAITERS), __ATOMIC_SEQ_CST);
        sys(SYS_futex, word, FUTEX_WAKE, 1);
    }
    lot_wake(mutex, 1);
    return true;
}

/* Does for a task that ends what the kernel does for a thread, and likewise stops at a mutex that
 * is gone. One that cannot be released is left to the thread. */
UNSANITIZED static void abandon(struct stretch *stretch)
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
    join(before, link_to(&stretch->back));
    remove_ends(stretch);
}

static void finish(co_task *task, struct attachment *attachment)
{
    struct stretch *stretch = container_of(attachment, struct stretch, attachment);
    /* A child of fork holds none of its parent's. */
    if (stretch->tag && stretch->thread == sys(SYS_gettid))
        abandon(stretch);
    cogo_task_detach(task, attachment);
    cogo_free(stretch);
}

static const struct attachment_kind stretch_kind = {.finish = finish};

static struct stretch *stretch_of(co_task *self)
{
    struct stretch *stretch = (struct stretch *)task_attachment(self, &stretch_kind);
    if (!stretch && (stretch = cogo_alloc(sizeof *stretch))) {
        *stretch = (struct stretch){.attachment.kind = &stretch_kind};
        cogo_task_attach(self, &stretch->attachment);
    }
    return stretch;
}

co_task *cogo_robust_owner(pthread_mutex_t *mutex)
{
    return cogo_recorded_owner(key_of(load_relaxed(robust_tag(mutex))));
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
    struct stretch *stretch = stretch_of(self);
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
    remove_ends(stretch);
}
