/* libcogo-run: the whole library once more, with hooks that make each of a program's threads a
 * task. Such a task has a thread identity and signals of its own for life, and one of these
 * records. Include this before any system header. */
#pragma once

#include "hooks/hook.h"

#include "base/futex.h"
#include "run/cpu_clock.h"
#include "signals/own_signals.h"

#include <semaphore.h>

enum { THREAD_NAME_SIZE = 16 };

/* The record and its identity last until a thread is both of the last two. */
enum { THREAD_CLAIMED = 1, THREAD_RELEASED = 2, THREAD_ENDED = 4 };

struct thread {
    /* Describes a stack that is not the runtime's, as a slab of one. */
    _Alignas(SLAB_STACKS) struct slab foreign_slab;
    struct nested_stack foreign;
    context foreign_context; /* where to begin on that stack, or NULL to run on the task's own */

    struct attachment attachment;
    co_task *task; /* a counted handle */
    struct identity *identity;
    int id;
    void *(*start)(void *argument);
    void *argument, *result;
    bool returns_int;
    bool is_adopted; /* it began as a kernel thread, whose stack and identity it has taken over */

    _Atomic int state; /* a joiner or pthread_detach claims the thread, and then releases it */
    sem_t ended;
    _Atomic(char *) stack; /* its lowest address; NULL until a task that needs one has begun */
    size_t stack_size, guard_size;
    struct cpu_clock clock;

    struct thread_lock lock;       /* guards the next three */
    struct own_thread *own_thread; /* the kernel thread that it has been given, if any */
    bool has_moved, is_ending;
    struct thread *next, *previous; /* under the list's lock */
};

/* The calling task's record, or NULL. */
static inline struct thread *current_thread(void)
{
    struct own_signals *own = current_own_signals();
    return own && !in_vfork_child() ? own->thread : NULL;
}

/* NULL for a kernel thread, for an ordinary task, and once the thread has been joined. */
static inline struct thread *thread_of(pthread_t handle)
{
    struct identity *identity = cogo_identity_of(handle);
    return identity ? identity->keeper : NULL;
}

/* The record of the thread to which gettid gave that id, or NULL. The program knows that it lives.
 */
struct thread *cogo_thread_with_id(int id);

/* Whether this process makes its threads tasks. A child of fork does once it has been adopted. */
bool cogo_threads_are_tasks(void);
/* The caller is the only thread that counts from here on. */
void cogo_threads_begin(void);

/* A zeroed record, or NULL if memory is short. It is freed with cogo_free until it is launched. */
struct thread *cogo_thread_new(void);
void cogo_thread_use_stack(struct thread *thread, char *bottom, size_t size);

struct thread_launch {
    const char *name;
    uint64_t mask;
    uint8_t cancellation;
    stack_t alternate_stack;
    void *cleanups; /* as cogo_cleanups_get gave */
};

/* The record has its identity. Returns 0 or a negative errno value. */
int cogo_thread_launch(struct thread *thread, const struct thread_launch *launch);

/* For a thread that has been claimed. */
void cogo_thread_release(struct thread *thread);

/* Gives the thread, unless it is NULL, a kernel thread of its own. Returns 0 or an errno value. */
int cogo_thread_settle(struct thread *thread);
/* That kernel thread, or else a worker. */
pthread_t cogo_thread_kernel_handle(struct thread *thread);
/* For the thread itself, at a point where it may switch: goes to the kernel thread that it has been
 * given. */
void cogo_thread_move(struct thread *thread);
/* For a thread that ends: gives up a kernel thread to which it has not moved. */
void cogo_thread_stay(struct thread *thread);
