/* What the other rooms may ask of the scheduler, besides waiting (wait.h) and spawning (spawn.h).
 * They never touch an executor's fields. They may read a task's, but write only the parts that a
 * wait lends to its object: `waiter` and `value`. tools/includes.py checks both rules. */
#pragma once

#include "sched/task_identity.h"

/* The calling task, or NULL on a plain thread and between tasks. */
static inline co_task *current_task(void)
{
    struct executor *executor = current_executor();
    return executor ? running_task(executor) : NULL;
}

/* Whether this thread runs tasks at present, as a worker or as a local executor. */
static inline bool on_executor(void)
{
    return current_executor() != NULL;
}

/* Whether the calling task runs on a thread that is no worker. It is then one of the next two. */
static inline bool on_local_executor(void)
{
    struct executor *executor = current_executor();
    return executor && executor->index < 0;
}

static inline bool on_own_thread(void)
{
    struct executor *executor = current_executor();
    return executor && load_relaxed(&executor->sole_task);
}

static inline bool in_libco_coroutine(void)
{
    return on_local_executor() && !on_own_thread();
}

/* Keeps the calling task on its thread. Pins nest, and must not change in the middle of a wait. */
static inline void task_pin(co_task *self)
{
    self->pins++;
}

static inline void task_unpin(co_task *self)
{
    self->pins--;
}

/* For the task itself, or for whoever has claimed its wait or holds the lock of its wait queue. */
static inline bool task_is_pinned(const co_task *task)
{
    return task->pins != 0;
}

/* For the task itself, or for its spawner before it is launched. */
static inline void task_set_hooks(co_task *task, bool enabled)
{
    task->hooks_off = !enabled;
}

/* The calling task has reached a hook that may switch. */
static inline void task_note_hooked_call(co_task *self)
{
    self->uses_hooks = true;
}

/* For a spawner, before the launch: gives the task a limit from its start. */
static inline void task_start_with_limit(co_task *task, int64_t limit)
{
    task->limit = limit;
}

/* For a spawner, before the launch: has the task run `wrapper` in place of its function. That can
 * go on to what the task would have run, by calling task_run_wrapped with the result. */
struct wrapped_start {
    void *argument;
    bool is_wrapper;
};

static inline struct wrapped_start task_wrap(co_task *task, struct task_wrapper *wrapper)
{
    struct wrapped_start inner = {task->value, task->wrapped};
    task->value = wrapper;
    task->wrapped = true;
    return inner;
}

static inline void *task_run_wrapped(co_task *self, struct wrapped_start inner)
{
    struct task_wrapper *wrapper = inner.argument;
    return inner.is_wrapper ? wrapper->run(wrapper) : self->fn(inner.argument);
}

/* The calling task is about to move to this stack, or for NULL back to its own. */
ALWAYS_INLINE void task_set_nested_stack(co_task *self, struct nested_stack *nested)
{
    self->nested = nested;
}

/* Whether some stack of the calling task's borrows its guard: see stack/guard.h. */
static inline void task_set_borrows_guard(co_task *self, bool borrows)
{
    self->borrows_guard = borrows;
}

/* For an observer, as the task resumes: it is in no wait any more. */
static inline void task_forget_wait(co_task *task)
{
    store_relaxed(&task->since, 0);
}

/* Between these two calls the hooks are plain libc on this thread, so nothing switches tasks. They
 * nest, and do nothing on a plain thread. */
static inline void switching_disable(void)
{
    struct executor *executor = current_executor();
    if (executor)
        executor->no_switch++;
}

static inline void switching_enable(void)
{
    struct executor *executor = current_executor();
    if (executor)
        executor->no_switch--;
}

static inline bool switching_is_disabled(void)
{
    struct executor *executor = current_executor();
    return executor && executor->no_switch;
}

/* A number that changes whenever the calling task's thread picks a task to run. */
static inline uint64_t current_turn(void)
{
    return load_relaxed(&current_executor()->ticks);
}

/* Counts a call that can wait, for a fast path that has no use for wait_spend_budget. If this
 * returns true, the caller goes on to call that, or cogo_budget_spent. */
ALWAYS_INLINE bool call_budget_is_spent(struct executor *executor)
{
    return unlikely(budget_tick(&executor->calls));
}

/* The flags that the next mutex on this thread is likely to have. */
ALWAYS_INLINE uint64_t executor_expected_mutex(const struct executor *executor)
{
    return executor->mutex_guess;
}

static inline void executor_expect_mutex(struct executor *executor, uint64_t flags)
{
    executor->mutex_guess = flags;
}

ALWAYS_INLINE struct bias_holder *executor_bias_holder(const struct executor *executor)
{
    return executor->bias_holder;
}

/* The calling thread's. It may change wherever the task may switch. */
ALWAYS_INLINE struct bias_holder *current_bias_holder(void)
{
    struct executor *executor = current_executor();
    return likely(executor) ? executor->bias_holder : NO_HOLDER;
}

/* A time that the calling task's thread read not long ago. It costs one load. */
static inline int64_t recent_time(void)
{
    return current_executor()->now;
}

/* The reactor that the calling task's thread waits in. */
static inline struct reactor *own_reactor(void)
{
    return current_executor()->reactor;
}

/* The kernel's id of the executor's thread, or 0 if it has none or is libco's. */
static inline int executor_thread_id(const struct executor *executor)
{
    return load_relaxed(&executor->thread_id);
}

/* A worker's index, or -1. */
static inline int executor_index(const struct executor *executor)
{
    return executor->index;
}

/* A glance from any thread at a number that changes whenever the executor picks a task, and at the
 * task that it runs. Acquire, both: keeps the caller's later loads after them. */
static inline uint64_t executor_observe_turn(struct executor *executor)
{
    return atomic_load_explicit(&executor->ticks, memory_order_acquire);
}

static inline co_task *executor_observe_task(struct executor *executor)
{
    return atomic_load_explicit(&executor->current, memory_order_acquire);
}

/* The next six are for the executor's own thread. */
ALWAYS_INLINE struct exception_state *executor_exceptions(const struct executor *executor)
{
    return executor->exceptions;
}

static inline struct guard_holder *executor_guards(struct executor *executor)
{
    return &executor->guards;
}

static inline struct identity *executor_identity(const struct executor *executor)
{
    return executor->identities.in_use;
}

static inline const struct identity *executor_home_identity(const struct executor *executor)
{
    return &executor->identities.home;
}

/* It has SIGNAL_STACK_SIZE bytes. */
static inline void *executor_signal_stack(const struct executor *executor)
{
    return executor->signal_stack;
}

ALWAYS_INLINE struct executor_signals *signals_of(struct executor *executor)
{
    return &executor->signals;
}

struct reactor *cogo_home_reactor(int index);

/* Where a worker's task registers a new descriptor. Spares come and go, so their tasks use the
 * reactor of a regular worker. */
static inline struct reactor *home_reactor(void)
{
    return cogo_home_reactor(current_executor()->index);
}

/* For a thread that is no worker: the reactor of a worker, or NULL if the runtime is not running.
 * It stays valid until the release, which must follow in either case. */
struct reactor *cogo_worker_reactor_hold(void);
void cogo_worker_reactor_release(void);

/* Lets the calling thread use all of the runtime's cores, if workers are bound. */
void cogo_unbind_thread(void);

/* A bit for each class but the normal one that has ever been asked for. */
extern HIDDEN _Atomic unsigned cogo_priorities_in_use;

/* The calling task has taken a lock, or given one up. See priority.h for why. */
static inline void task_gains_lock(co_task *self)
{
    self->locks_held++;
}

static inline void task_loses_own_lock(co_task *self)
{
    self->locks_held--;
}

/* For a lock that another task may have taken. */
static inline void task_loses_lock(co_task *self)
{
    if (self->locks_held)
        task_loses_own_lock(self);
}

/* The same for one of libc's locks, with which the task holds its thread identity. All of its locks
 * share one hold. The count sticks at its limit, which only a task whose locks are unlocked by
 * others can reach. */
static inline void task_gains_thread_lock(co_task *self)
{
    if (self->thread_locks < UINT16_MAX && !self->thread_locks++) {
        task_hold_identity(self);
        task_gains_lock(self);
    }
}

static inline void task_loses_thread_lock(co_task *self)
{
    if (self->thread_locks && self->thread_locks < UINT16_MAX && !--self->thread_locks) {
        task_release_identity(self);
        task_loses_lock(self);
    }
}

void cogo_lock_waiter_count(co_task *self, int change);

/* Around a wait for a lock, outside wait_begin and the park. The second takes the first's result.
 */
static inline bool lock_wait_begin(co_task *self)
{
    bool counted = unlikely(load_relaxed(&cogo_priorities_in_use));
    if (counted)
        cogo_lock_waiter_count(self, 1);
    return counted;
}

static inline void lock_wait_end(co_task *self, bool counted)
{
    if (unlikely(counted))
        cogo_lock_waiter_count(self, -1);
}

/* Whether the running task has had its time slice, counted from the first call in its turn. */
bool cogo_slice_is_spent(struct executor *executor);

/* Ends the calling task with `result`, without unwinding its stack. */
NORETURN void cogo_task_exit(void *result);
