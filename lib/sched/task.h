/* The task record, and its states.
 *
 *   FREE -> NEW -> RUNNING -> DONE -> FREE        RUNNING -> READY -> RUNNING     (a yield)
 *                                                 RUNNING -> WAITING -> READY     (a wait)
 *
 * A NEW or READY task is in exactly one run queue, or in the hands of whoever is putting it there.
 * That can be so before it has left its stack: nobody resumes it while `on_stack` is set.
 *
 * Records come from chunks that last until the runtime stops, so any of them may be read at any
 * time, whatever has become of its task. A plain thread that waits has a record too. */
#pragma once

#include "arch/context.h"
#include "arch/cpu.h"
#include "base/log.h"
#include "base/sanitizer.h"
#include "base/spinlock.h"
#include "base/timer_heap.h"
#include "sched/hook_state.h"
#include "stack/stack.h"

#include <cogo/task.h>

enum task_state {
    TASK_FREE,
    TASK_NEW,
    TASK_READY,
    TASK_RUNNING,
    TASK_DONE,
    TASK_WAITING,
    TASK_WAITING_CANCELLABLE,
    TASK_WAITING_SHIELDED, /* only a forced cancellation ends it */
};

enum cancellation {
    CANCELLED_FOR_GOOD = 1,
    CANCELLED_BY_SCOPE = 2, /* lasts while the task is inside a scope of its own that has failed */
    CANCELLED_BY_FORCE = 4, /* for good, and no shield masks it */
    CANCELLED_BY_JUMP = 8,  /* until the task has made it: see hooks/jumps.h */
};

/* The last is a private-stack task for as long as it has no stack: see wait.h. */
enum task_kind { TASK_PRIVATE, TASK_SHARED, TASK_THREAD, TASK_STACKLESS };

enum priority_class { CLASS_NORMAL, CLASS_URGENT, CLASS_BACKGROUND, PRIORITY_CLASSES };

/* Withdraws the waiter of a wait that had no stack, and turns its outcome into its result. It runs
 * in the scheduler. */
typedef int wait_conclusion(co_task *task, int outcome);

/* One task's place in one wait queue. It never lies in a shared stack. */
struct cogo_waiter {
    struct cogo_waiter *next, *previous; /* under the queue's lock; next is NULL off the queue */
    co_task *task;
    void *data;  /* for the object that owns the queue */
    int outcome; /* what the park returns if this waiter is claimed: 0 or more */
    int flags;   /* for the object that owns the queue */
};

/* State that few tasks have, such as task-local values, hangs off the record in these. */
struct attachment {
    struct attachment *next;
    const struct attachment_kind *kind;
};

struct attachment_kind {
    /* Runs in the task as it ends, newest first, and may wait. The attachment is still attached,
     * and the function must detach it. */
    void (*finish)(co_task *task, struct attachment *attachment);
    /* Optional, for the one kind that a new task inherits from its spawner. The first sets *copy to
     * NULL or to a block for the second, or for cogo_free, and returns false if memory is short.
     * The second attaches the copy to the new task, before that is launched. */
    bool (*copy)(const struct attachment *own, struct attachment **copy);
    void (*grant)(co_task *task, struct attachment *copy);
};

/* A stack that a task has moved to without the scheduler, as a generator does. */
struct nested_stack {
    struct nested_stack *outer;
    context resumer; /* where the outer stack was left */
    stack_id stack;
};

/* Runs in place of a task's function, which dumps and traces thus still show. */
struct task_wrapper {
    void *(*run)(struct task_wrapper *wrapper);
};

/* Unless noted, a field belongs to the task itself while it runs, and else to whoever holds it. */
struct co_task {
    union {
        context context;
        struct float_modes float_modes; /* while NEW */
    };
    co_task *next;                       /* in a run queue, a wake list or a free list */
    _Atomic(struct executor *) executor; /* where it runs or last ran; anyone may glance */
    _Atomic uint8_t state;
    _Atomic bool on_stack;
    _Atomic uint8_t cancelled; /* the bits of enum cancellation */
    union {
        uint8_t stack_class;
        uint8_t packed_units; /* once a shared-stack task has a copy: 0, or the size of `packed` */
    };
    uint8_t kind;
    bool borrows_guard : 1; /* some stack that it has been on does: see stack/guard.h */
    bool resident : 1;      /* counted in its worker's `residents` */
    bool fixed : 1;         /* holds one pin for life */
    bool migrate_in_hooks : 1;
    bool hooks_off : 1;
    bool uses_hooks : 1;
    bool wrapped : 1;      /* `value` is a struct task_wrapper, and `fn` only names the task */
    _Atomic uint8_t epoch; /* cogo_fork_epoch when the wait began */
    _Atomic uint8_t reason;
    uint16_t pins;
    uint16_t shields;
    uint16_t limit_masks; /* shields begun since the limit was set */

    union {
        struct {
            uint8_t priority;   /* an enum priority_class */
            uint8_t locks_held; /* of any kind, or waited for; a hint for priority.h, which wraps */
        };

        uint16_t rank; /* 0 for a task that is sure to use the ordinary run queues */
    };

    int outcome; /* written by whoever claims the wait */
    int error;   /* its errno while it is not running */
    int64_t limit;
    struct identity *identity; /* the one that it holds, or NULL: see task_identity.h */
    /* These three are zero in a free record, as is `identity`. */
    uint16_t identity_holds;
    uint8_t hook_depth;
    bool pinned_in_hook;           /* until the outermost one returns */
    _Atomic uint16_t timer_worker; /* that heap's number; 0 with no timer */
    struct spinlock lock;          /* never reinitialised */
    _Atomic uint32_t references;
    uint16_t thread_locks;     /* libc locks held: it is never made to yield with one */
    struct cogo_waiter waiter; /* for waits on a single object */
    _Atomic(const void *) awaited;

    struct timer timer;     /* under the lock of the heap that holds the timer */
    _Atomic uint32_t since; /* cogo_clock_stamp when the wait began; 0 for no wait */
    co_fn fn;
    void *value; /* the argument, then room for a small item in transit, then the result */
    union {
        stack_id stack;
        struct saved_stack *saved; /* of a shared-stack task */
        char *packed;              /* in place of that: see shared_stack.h */
        wait_conclusion *conclude; /* of a stackless one */
    };
    struct nested_stack *nested;
    uint64_t id;
    const void *spawn_site;
    struct fiber *fiber; /* under a sanitizer: the one to resume, which may be a generator's */
    struct hook_state hooks;

    /* Changed under `lock`, which others need to read them. */
    char *name;
    struct attachment *attachments;
    struct cogo_waiter *joiners;
};

/* Changes in a child of fork, so that the waiters inherited from the parent can't be claimed. */
extern HIDDEN uint8_t cogo_fork_epoch;

/* Adds `task "name" (id 7)`, or `a plain thread`. The caller keeps the name from being freed. */
void cogo_log_add_task(struct log_buffer *line, const co_task *task);
/* Reports a bug and aborts. `task` may be NULL. */
COLD NORETURN void cogo_fatal(const co_task *task, const char *cause);

/* Every change of state but a claim, which wait.h makes with a CAS, goes through here. */
ALWAYS_INLINE void task_move_ordered(co_task *task, enum task_state from, enum task_state to,
                                     memory_order order)
{
    if (unlikely(load_relaxed(&task->state) != from))
        cogo_fatal(task, "illegal change of state: a wait began inside another, or memory is "
                         "corrupt");
    atomic_store_explicit(&task->state, (uint8_t)to, order);
}

ALWAYS_INLINE void task_move(co_task *task, enum task_state from, enum task_state to)
{
    task_move_ordered(task, from, to, memory_order_relaxed);
}

static inline struct hook_state *hooks_of(co_task *self)
{
    return &self->hooks;
}

/* The stack on which a started task runs or will resume. 0 for a shared stack or a thread's. */
static inline stack_id task_innermost_stack(const co_task *task)
{
    if (task->nested)
        return task->nested->stack;
    return task->kind == TASK_PRIVATE ? task->stack : 0;
}

/* Seq_cst: the task may be about to park, and looks at them after it has said so. */
static inline void task_divert(co_task *task, uint8_t diversions)
{
    atomic_fetch_or(&task->hooks.diversions, diversions);
}

static inline void task_undivert(co_task *self, uint8_t diversions)
{
    atomic_fetch_and(&self->hooks.diversions, (uint8_t)~diversions);
}

/* Starts to fetch the part of a record that a wait uses. A wrong address does no harm. */
static inline void task_prefetch_record(const co_task *task)
{
    __builtin_prefetch(task, 1);
    __builtin_prefetch((const char *)task + 64, 1);
    __builtin_prefetch(&task->since, 1);
}

/* Starts to fetch the frames that a queued task will resume in. A wrong address does no harm. */
static inline void task_prefetch(const co_task *task)
{
    const char *frames = __atomic_load_n(&task->context, __ATOMIC_RELAXED);
    __builtin_prefetch(frames);
    __builtin_prefetch(frames + 64);
    __builtin_prefetch(frames + 128);
}

/* Only for the task itself, or under its lock. */
static inline struct attachment *task_attachment(const co_task *task,
                                                 const struct attachment_kind *kind)
{
    struct attachment *attachment = task->attachments;
    while (attachment && attachment->kind != kind)
        attachment = attachment->next;
    return attachment;
}

/* Only for the task itself, or for its spawner before it is launched. */
void cogo_task_attach(co_task *task, struct attachment *attachment);
void cogo_task_detach(co_task *task, struct attachment *attachment);

/* A first-in, first-out list through `next`. Valid when zeroed. */
struct task_list {
    co_task *first, *last;
};

static inline void task_list_push(struct task_list *list, co_task *task)
{
    task->next = NULL;
    if (list->first)
        list->last->next = task;
    else
        list->first = task;
    list->last = task;
}

static inline co_task *task_list_pop(struct task_list *list)
{
    co_task *task = list->first;
    if (task)
        list->first = task->next;
    return task;
}

/* The tokens by which ThreadSanitizer learns of orderings between tasks; see base/sanitizer.h. */

/* From the spawner and from each waker, to the task as it goes on. So whatever a waker has done
 * precedes the return from the wait, without a word from the primitive. */
static inline const void *resumption_token(const co_task *task)
{
    return &task->outcome;
}

/* From the task, as it ends or offers an exchange, to its joiner or its partner. */
static inline const void *progress_token(const co_task *task)
{
    return &task->waiter;
}

/* From each canceller, to the task as it notices. */
static inline const void *cancellation_token(const co_task *task)
{
    return &task->cancelled;
}

/* For a new task, whose record has served others. */
static inline void ordering_begin(const co_task *task)
{
    if (!sanitizer_present(SANITIZER_TASK_RACES))
        return;
    cogo_sanitizer_forget(resumption_token(task));
    cogo_sanitizer_forget(progress_token(task));
    cogo_sanitizer_forget(cancellation_token(task));
    cogo_sanitizer_release(resumption_token(task));
}

/* A task's references: one for each handle, and one of its own until it ends. */

/* Ends a task that nobody else knows of, without a lock. The caller then releases the record. */
static inline bool handle_finish_unseen(co_task *task)
{
    /* Acquire: pairs with the decrement in co_detach. */
    if (atomic_load_explicit(&task->references, memory_order_acquire) != 1 || task->name)
        return false;
    task_move(task, TASK_RUNNING, TASK_FREE);
    return true;
}

/* Ends any task: publishes its result, wakes its joiners, and drops its own reference. */
void cogo_handle_finish(co_task *task, void *result);

/* Under the task's lock. Returns 0 and its result if it has ended, -EDEADLK if it is the caller, or
 * else -EAGAIN. Its end wakes the waiters in `joiners`. */
int cogo_handle_try_result(const co_task *task, void **result);
