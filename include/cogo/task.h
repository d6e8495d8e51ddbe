/* Tasks: spawning, joining, cancelling and pinning. */
#ifndef COGO_TASK_H
#define COGO_TASK_H

#include <cogo/deadline.h>

/** A counted handle to a task. */
typedef struct co_task co_task;

/** What a task runs, as for pthread_create. */
typedef void *(*co_fn)(void *arg);

/** For co_attr.worker: the worker with this index. */
#define CO_WORKER(index) ((index) + 1)

/** A task's class. Ready tasks of a higher class run first, but a lower class still gets about a
 * tenth of each worker's time. */
typedef enum co_priority {
    CO_PRIORITY_INHERIT, /**< only for co_attr: the spawner's class */
    CO_PRIORITY_BACKGROUND,
    CO_PRIORITY_NORMAL,
    CO_PRIORITY_URGENT
} co_priority;

/** How to spawn a task. Zero means the default. */
typedef struct co_attr {
    const char *name;  /**< shown in messages and dumps; copied */
    size_t stack_size; /**< at most 1 GiB; rounded up to a power of two, 16 KiB at least */
    /** Run on the worker's shared stack, and keep only the live bytes while parked. The task never
     * leaves its first worker, and nothing else may use an address in its stack. */
    bool shared_stack;
    /** Hold no thread identity inside hooked calls. Only for code compiled with <cogo.h>. */
    bool migrate_in_hooks;
    int worker;           /**< CO_WORKER(index) pins the task to that worker for life */
    uint64_t reserved[4]; /**< must be zero */
    /** Set no stack aside at the spawn, for a task that will wait with <cogo/stackless.h>. */
    bool stackless;
    /** Give the task a fresh thread identity for life: its own errno, `__thread` data and
     * pthread_self, across co_* waits too. Its thread_local destructors run as it ends. */
    bool own_identity;
    /** Let the task take signals as a thread does. It begins with its spawner's mask, handlers run
     * as the task, and its hooked calls give EINTR or restart. This implies own_identity. */
    bool own_signals;
    /** Give the task a kernel thread to itself, which ends with it. The default stack is then 8
     * MiB. It does not go with `shared_stack`, `stackless` or `worker`. See docs/identity.md. */
    bool own_thread;
    co_priority priority; /**< by default that of the task or thread that spawns it */
} co_attr;

/** Runs fn(arg) in a new detached task. Callable from a task or any thread; never switches.
 * Returns 0, -EINVAL, -ENOMEM, -ESHUTDOWN, or an error of co_start. */
CO_API int co_go(co_fn fn, void *arg);

/** As co_go, with attributes (NULL: defaults). Unless `task` is NULL it receives a handle, which
 * co_join or co_detach must release. With `own_thread` it may also give -EAGAIN or -EMFILE. */
CO_API int co_spawn(co_task **task, const co_attr *attr, co_fn fn, void *arg);

/** Waits for a task to end, stores what it returned in `result` (which may be NULL) and releases
 * the handle. After -ETIMEDOUT, -ECANCELED or -EDEADLK (the task itself) the handle is kept. */
CO_API int co_join(co_task *task, void **result, co_deadline deadline);

/** Releases a handle without waiting. The task goes on. NULL is ignored. */
CO_API void co_detach(co_task *task);

/** Adds a reference to a handle, and returns it. */
CO_API co_task *co_task_retain(co_task *task);

/** Makes the task's current wait and all later ones give -ECANCELED. An operation that has already
 * taken effect reports success. NULL is ignored. */
CO_API void co_cancel(co_task *task);

/** Cancels a task so that no shield masks it, and likewise the children of all its scopes and their
 * descendants. It is the last stage of a shutdown. A wait that cancellation never ends, such as
 * co_mutex_lock or co_scope_end, goes on. NULL is ignored. */
CO_API void co_force_cancel(co_task *task);

/** Whether the caller has been cancelled, and no shield masks that. */
CO_API bool co_cancelled(void);

/** The calling task, or NULL on a plain thread. The handle is borrowed: retain it to keep it. */
CO_API co_task *co_self(void);

/** A number above 0 that no other task of this process has had; 0 for NULL. */
CO_API uint64_t co_task_id(const co_task *task);

/** The name that the task was spawned with, or "". It lasts as long as the handle. */
CO_API const char *co_task_name(const co_task *task);

/** Stores the lowest address and the size of the stack that the calling task runs on, which in a
 * generator is the generator's. Either pointer may be NULL. Returns 0, or -EPERM on a plain thread.
 */
CO_API int co_stack_bounds(void **bottom, size_t *size);

/** Sets the caller's class, which the tasks that it spawns from now on inherit. A plain thread has
 * one only for that and for its waits for locks. Returns 0, -EINVAL, or -ENOTSUP in a libco
 * coroutine. */
CO_API int co_priority_set(co_priority priority);

/** The caller's class. */
CO_API co_priority co_priority_get(void);

/** Lets other runnable tasks go first. The caller may come back on another worker. */
CO_API void co_gosched(void);

/** For long loops: yields if the time slice is spent, and otherwise costs a few nanoseconds.
 * Returns 0, or -ECANCELED once the caller is cancelled. co_limit_checkpoint also reports a passed
 * limit. */
CO_API int co_checkpoint(void);

/** Keeps the calling task on its thread, and on its thread identity, until the matching co_pin_end.
 * Pins nest. */
CO_API void co_pin_begin(void);

/** Ends the innermost pin. */
CO_API void co_pin_end(void);

#endif
