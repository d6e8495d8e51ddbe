/* What every hook is made of. Include this before any system header.
 *
 *   HOOK int name(...)
 *   {
 *       co_task *self = hook_begin();
 *       if (!self)
 *           return REAL(name)(...);
 *       return hook_end(self, a result or a negative errno value);
 *   }
 *
 * hook_end evaluates its second argument again to restart a call that a signal has interrupted. */
#pragma once

#include "hooks/real.h"

#include "sched/operations.h"
#include "sched/wait.h"

/* Why this thread's calls must be plain libc for now. All zero most of the time. */
struct hook_thread {
    volatile bool in_handler;
    bool exiting;
    volatile pid_t vfork_parent; /* the process that called vfork, until it is seen to run again */
    struct handler_frame *handler; /* the innermost, while `in_handler` is set */
};

extern HIDDEN THREAD_LOCAL struct hook_thread cogo_hook_thread;

bool cogo_is_vfork_child(void);

/* Such a child shares our memory, but not our descriptors or signal handlers. */
ALWAYS_INLINE bool in_vfork_child(void)
{
    return unlikely(cogo_hook_thread.vfork_parent) && cogo_is_vfork_child();
}

/* Whether a hook may take the runtime's locks, on a task or on a plain thread. */
static inline bool hook_may_enter_runtime(void)
{
    return !cogo_hook_thread.in_handler && !in_vfork_child();
}

co_task *cogo_hooked_task(const void *caller);

/* The calling task, or NULL if the hook must be plain libc: on a plain thread, inside the runtime
 * or the allocator, in a signal handler, during exit, in a child of vfork, or switched off. */
ALWAYS_INLINE co_task *hooked_task(void)
{
    return likely(!current_executor()) ? NULL : cogo_hooked_task(__builtin_return_address(0));
}

/* Compiled libraries keep the address of errno, and of other thread-local data, across a call. So
 * between these two the task holds its thread identity. */
ALWAYS_INLINE void hook_pin(co_task *self)
{
    if (likely(!self->migrate_in_hooks))
        task_enter_hook(self);
}

ALWAYS_INLINE bool hook_is_diverted(co_task *self)
{
    return unlikely(load_relaxed(&hooks_of(self)->diversions));
}

/* Does what a diverted task has to, which may not return. The caller holds nothing that a jump
 * would lose. Returns whether a wait was ended by a signal and is to be restarted. */
COLD bool cogo_hook_divert(co_task *self, bool may_cancel);
/* For a task whose wait a signal has ended, and whose waiter is still queued: the handlers may not
 * wait. Returns false, and runs none, if the task is to be cancelled instead. */
COLD bool cogo_run_handlers_in_place(co_task *self);

static inline bool jump_is_pending(co_task *self)
{
    return load_relaxed(&hooks_of(self)->diversions) & DIVERT_JUMP;
}

/* Ends the task if pthread_cancel has asked for that, and it may happen here. */
COLD void cogo_test_cancellation(co_task *self, bool at_cancellation_point);

/* Leaves the hook, unless it returns true: the call that gave `result` is then to be made again. */
ALWAYS_INLINE bool hook_restarts(co_task *self, long result)
{
    if (likely(!self->migrate_in_hooks))
        task_step_out_of_hook(self);
    if (!hook_is_diverted(self) || !cogo_hook_divert(self, true) || result != -EINTR)
        return false;
    hook_pin(self);
    return true;
}

ALWAYS_INLINE void hook_unpin(co_task *self)
{
    hook_restarts(self, 0);
}

/* As hooked_task, and holds the task's thread identity until hook_end or hook_unpin. */
ALWAYS_INLINE co_task *hook_begin(void)
{
    co_task *self = hooked_task();
    if (self)
        hook_pin(self);
    return self;
}

/* Turns a negative errno value into libc's -1 and errno. */
static inline long libc_result(long result)
{
    if (likely(result >= 0))
        return result;
    errno = (int)-result;
    return -1;
}

#define hook_end(self, call)                        \
    (__extension__({                                \
        long hook_result;                           \
        do                                          \
            hook_result = (call);                   \
        while (hook_restarts((self), hook_result)); \
        libc_result(hook_result);                   \
    }))

/* The reverse of libc_result. */
static inline long kernel_result(long result)
{
    return result == -1 ? -errno : result;
}

static inline bool timespec_is_valid(const struct timespec *time)
{
    return time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < SECOND;
}

/* Of a valid time. It saturates. */
static inline int64_t timespec_ns(const struct timespec *time)
{
    return time->tv_sec >= NEVER / SECOND ? NEVER : time->tv_sec * SECOND + time->tv_nsec;
}

/* The end of a valid timeout. NULL never ends. */
static inline int64_t deadline_after(const struct timespec *timeout)
{
    int64_t ns = timeout ? timespec_ns(timeout) : NEVER;
    return ns == 0 || ns == NEVER ? ns : co_after(ns).ns;
}

static inline struct timespec time_until(int64_t deadline)
{
    int64_t now = co_now();
    return to_timespec(deadline > now ? deadline - now : 0);
}
