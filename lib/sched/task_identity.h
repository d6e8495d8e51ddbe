/* Which thread identity a task runs on; identity/identity.h says what one is.
 *
 * A task holds its identity while it is in a hooked call, owns a libc lock or is in a pin, and some
 * hold theirs for life. The identity then goes wherever the task goes, and nobody else uses it.
 * All other tasks run on the first of their worker's free identities, so a switch between two of
 * them changes nothing. To hold an identity is to take that one off the list, and the task puts it
 * back, on the worker where it then is, when it lets go.
 *
 * A worker's home identity never leaves it. Tasks that are pinned for life share it. So does a task
 * for which no identity could be had, which is therefore pinned for as long as it holds it.
 *
 * An identity passes between threads only with its task. A worker leaves it before it clears the
 * task's `on_stack`, and the next worker enters it after it has seen that flag clear. */
#pragma once

#include "identity/home.h"
#include "sched/executor.h"

/* Makes the worker use the identity that `task` needs, or for NULL its home identity. */
void cogo_identity_change(struct executor *executor, co_task *task);

/* Before a worker runs `task`, and before it lets go of the task that it ran last. */
ALWAYS_INLINE void identity_prepare_for(struct executor *executor, co_task *task)
{
    if (unlikely(task->identity != executor->identities.held))
        cogo_identity_change(executor, task);
}

/* Instead of that, if the scheduler comes next. It can run on any identity that no task has. */
ALWAYS_INLINE void identity_leave_task(struct executor *executor)
{
    if (unlikely(executor->identities.held) &&
        executor->identities.held != &executor->identities.home)
        cogo_identity_change(executor, NULL);
}

/* For a new task that is pinned to the worker for life. */
static inline void identity_share_home(struct executor *executor, co_task *task)
{
    if (task->identity)
        return;
    task->identity = &executor->identities.home;
    task->identity_holds = 1;
}

void cogo_identity_hold_home(struct executor *executor, co_task *self);

/* No other task uses the caller's identity until the matching release. Holds nest. The record of a
 * plain thread has one for life. */
ALWAYS_INLINE void task_hold_identity(co_task *self)
{
    if (self->identity_holds++)
        return;
    struct executor *executor = current_executor();
    struct identity *identity = executor->identities.in_use;
    if (unlikely(identity != executor->identities.free)) {
        cogo_identity_hold_home(executor, self);
        return;
    }
    executor->identities.free = identity->next;
    executor->identities.free_count--;
    executor->identities.held = self->identity = identity;
}

ALWAYS_INLINE void task_release_identity(co_task *self)
{
    if (--self->identity_holds)
        return;
    struct executor *executor = current_executor();
    struct identity *identity = self->identity;
    /* Signals that are kept there are this task's, so it holds on until it ends. */
    if (unlikely(load_relaxed(&identity->pending_signals))) {
        self->identity_holds = 1;
        return;
    }
    executor->identities.held = self->identity = NULL;
    if (unlikely(identity->is_home)) {
        self->pins--;
        return;
    }
    identity->next = executor->identities.free;
    executor->identities.free = identity;
    executor->identities.free_count++;
}

/* Whether the calling task would keep its thread-local data to itself if it held its identity. */
static inline bool task_has_own_identity(const co_task *self)
{
    struct executor *executor = current_executor();
    return self->kind == TASK_THREAD || !executor->identities.in_use->is_home ||
           load_relaxed(&executor->sole_task);
}

/* The calling task has learnt which kernel thread it is on. Its hooked calls return on that thread
 * until it next switches outside one. */
static inline void task_knows_its_thread(struct executor *executor)
{
    executor->identities.thread_known_in = load_relaxed(&executor->ticks);
}

/* The same, for a caller that may be anything. */
static inline void note_thread_is_known(void)
{
    struct executor *executor = current_executor();
    if (executor)
        task_knows_its_thread(executor);
}

/* Around the part of a hook that may switch. They nest. */
ALWAYS_INLINE void task_enter_hook(co_task *self)
{
    if (self->hook_depth++ || self->kind == TASK_THREAD)
        return;
    task_hold_identity(self);
    struct executor *executor = current_executor();
    if (unlikely(executor->identities.thread_known_in == load_relaxed(&executor->ticks))) {
        self->pinned_in_hook = true;
        self->pins++;
    }
}

/* For a task in a hook: keeps it on its thread until the outermost hook returns. */
static inline void task_pin_for_hook(co_task *self)
{
    self->pins += !self->pinned_in_hook;
    self->pinned_in_hook = true;
}

/* For a caller that sees to the task's diversions itself. */
ALWAYS_INLINE void task_step_out_of_hook(co_task *self)
{
    if (--self->hook_depth || self->kind == TASK_THREAD)
        return;
    task_release_identity(self);
    if (unlikely(self->pinned_in_hook)) {
        self->pinned_in_hook = false;
        self->pins--;
        task_knows_its_thread(current_executor());
    }
}

static inline bool task_is_in_hook(const co_task *task)
{
    return task->hook_depth != 0;
}

/* Gives a task that has not been launched a fresh identity for life. If there is none to be had,
 * the task is pinned for life where it first runs. `record` is from cogo_identity_lifetime_new. */
void cogo_task_give_identity(co_task *task, struct attachment *record);
/* The same with an identity that the caller has. */
void cogo_task_give_this_identity(co_task *task, struct attachment *record,
                                  struct identity *identity);
/* NULL if memory is short. It is freed with cogo_free unless it is given to a task. */
struct attachment *cogo_identity_lifetime_new(void);

/* Makes the calling task's identity its own for the rest of its life, and has the identity's
 * destructors run as it ends. Returns false if the task is on a home identity or memory is short.
 */
bool cogo_task_adopt_identity(co_task *self);
/* Whether either of those has happened. */
bool cogo_task_owns_identity(const co_task *self);

/* For a task that is ending, and whose identity ends with it. */
void cogo_task_run_destructors(co_task *self);

/* For a task that ends while it holds an identity. */
void cogo_identity_task_ends(struct executor *executor, co_task *self);

/* The worker that uses the identity or used it last. If there is none, it is the first worker, or
 * NULL once the runtime has stopped. */
struct executor *cogo_identity_executor(const struct identity *identity);
/* That worker's thread, or else the caller. */
pthread_t cogo_identity_thread(const struct identity *identity);
/* It lasts for as long as the runtime runs. */
pthread_t cogo_first_worker_thread(void);

/* Whether a task that holds its identity has one to itself, unless it is pinned for life. It is
 * false until the runtime first starts. */
bool cogo_identities_are_automatic(void);

/* Whether a task of the calling thread keeps a signal mask that it sets to itself. */
bool cogo_tasks_have_own_masks(void);

/* On the worker's thread, before its first task and after its last. */
void cogo_executor_identities_open(struct executor *executor);
void cogo_executor_identities_close(struct executor *executor);

/* As the runtime starts. `wanted` says whether tasks are to take identities along. */
void cogo_task_identities_start(bool wanted);

struct task_identity_counts {
    uint64_t live;
    /* Since the runtime started. A fallback is a task being pinned for want of an identity. */
    uint64_t made, fallbacks;
};

struct task_identity_counts cogo_task_identity_counts(void);
