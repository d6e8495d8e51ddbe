/* Tasks that take signals as threads do.
 *
 * While such a task runs, the kernel thread's mask and alternate stack are the task's, and the
 * signals that are pending for it are pending on that thread. So the kernel delivers them, and
 * libc's inner calls and any child see the right mask. While it does not run, all of that lies in
 * its record, and signal_router.h finds it the signals that are sent to the process.
 *
 * A handler must not run in the middle of a hooked call, from which it might jump. A signal that
 * arrives then is queued in the record, and ends the call's wait with -EINTR. As the hook returns,
 * it raises the queued signals again, and the kernel runs their handlers.
 *
 * Real-time signals keep their order, since those of one number are never in both places.
 *
 * One lock guards the list of records and their queues. It is held only with all signals blocked,
 * so handlers may take it. A switch does not take it, but changes the record's `gate`. A sender
 * holds the gate, so the task neither leaves its thread nor begins another wait meanwhile. */
#pragma once

#include "signals/signal_mask.h"

enum gate {
    GATE_AWAY,      /* not running, and in no wait that a signal ends */
    GATE_LISTENING, /* in a wait that a signal ends */
    GATE_RUNNING,
    GATE_HELD = 4, /* added by a sender, under the lock */
    GATE_USED = 8, /* a signal has been sent to its thread during this turn */
};

/* Bits of `cancellation`, for pthread_cancel. */
enum { CANCEL_REQUESTED = 1, CANCEL_DISABLED = 2, CANCEL_ASYNCHRONOUS = 4 };

/* What cogo-run adds to such a task. They run in the task. */
struct thread_operations {
    void (*turn)(void *thread, bool begins); /* as it gets a kernel thread, and gives that up */
    void (*move)(void *thread);              /* for DIVERT_MOVE */
    void (*exit)(void *result);              /* once pthread_exit has unwound; it never returns */
};

/* Unless noted, only the task writes a field. */
struct own_signals {
    struct attachment attachment;
    struct task_wrapper wrapper;
    struct wrapped_start start;
    co_task *task;

    /* Under the lock. */
    struct own_signals *next, *previous;
    struct identity *identity;
    struct queued_signal *queue;
    _Atomic uint64_t queued; /* the numbers in the queue */
    uint64_t raised;         /* those that may be pending on its thread */

    _Atomic uint32_t gate;
    _Atomic uint64_t mask;
    _Atomic uint64_t awaited;     /* by sigwait */
    _Atomic int real_time_raised; /* at least as many as are pending on its thread */
    _Atomic uint8_t cancellation;
    _Atomic int thread_id;  /* while its mask is that thread's, and else 0 */
    bool cancellation_ends; /* its wait, while it listens */
    bool is_main;           /* it comes first for the process's signals, as a main thread does */

    bool interrupted;            /* a wait of its present hook was ended from here */
    uint8_t interrupted_reason;  /* that wait's */
    bool waiter_is_queued;       /* in the lot, while its handlers run */
    bool restores_mask;          /* to `mask_to_restore`, once the handlers have run */
    volatile bool at_safe_point; /* a handler that begins now may wait */
    volatile bool handler_ran, handler_forbids_restart;
    uint64_t mask_to_restore;
    stack_t alternate_stack; /* its size is 0 if there is none */

    const struct thread_operations *operations; /* optional */
    void *thread;                               /* for those */
};

/* Whether any task of this process has ever had signals of its own. */
extern HIDDEN _Atomic bool cogo_own_signals_are_used;
/* Kept by the hooks. It spares a task that blocks SIGPIPE from looking for one at each switch. */
extern HIDDEN _Atomic bool cogo_sigpipe_is_ignored;

/* The signals that the runtime itself is handling, for dumps and profiles. They belong to no task,
 * and a task with signals of its own cannot block the profile's. */
extern HIDDEN _Atomic uint64_t cogo_runtime_signals;

/* The record of the calling task, or of the task that the calling handler has interrupted. */
ALWAYS_INLINE struct own_signals *current_own_signals(void)
{
    struct executor *executor = current_executor();
    return executor ? signals_of(executor)->own : NULL;
}

/* A record with the caller's mask. NULL if memory or threads are short. It is freed with cogo_free
 * unless it is granted to a task. */
struct own_signals *cogo_own_signals_new(void);
/* For a task that has not been launched, after it has been given its identity. */
void cogo_own_signals_grant(co_task *task, struct own_signals *own);

/* Around a switch away from the task. `next` is the task that follows at once, if any. */
void cogo_own_signals_suspend(struct executor *executor, struct own_signals *own,
                              const co_task *next);
void cogo_own_signals_resume(struct executor *executor, struct own_signals *own);

/* In the following, `safe` says that the caller is at a point where a handler may wait. */

/* As rt_sigprocmask. Returns the old mask. */
uint64_t cogo_own_signals_mask(struct own_signals *own, int how, uint64_t set, bool safe);
/* Hands the queued signals, and `also` unless it is NULL, to the kernel, which runs the handlers of
 * those that are not blocked. */
void cogo_own_signals_raise(struct own_signals *own, const siginfo_t *also, bool safe);
/* As sigtimedwait without a wait. Returns the number, or 0. */
int cogo_own_signals_take(struct own_signals *own, uint64_t set, siginfo_t *info);

static inline bool own_signal_is_due(const struct own_signals *own)
{
    return atomic_load(&own->queued) & (~load_relaxed(&own->mask) | load_relaxed(&own->awaited));
}

static inline bool cancellation_is_due(const struct own_signals *own, bool at_cancellation_point)
{
    uint8_t state = atomic_load(&own->cancellation);
    return (state & (CANCEL_REQUESTED | CANCEL_DISABLED)) == CANCEL_REQUESTED &&
           (at_cancellation_point || state & CANCEL_ASYNCHRONOUS);
}

COLD void cogo_own_signals_catch_up(co_task *self);

/* Ends task_enter_hook, and runs the handlers of the signals that were put off meanwhile. */
ALWAYS_INLINE void task_leave_hook(co_task *self)
{
    task_step_out_of_hook(self);
    if (unlikely(load_relaxed(&hooks_of(self)->diversions)))
        cogo_own_signals_catch_up(self);
}

/* The rest is for any thread, and for handlers. */

/* Returns 0, -EAGAIN if too many are queued, or -ESRCH if no such task has the identity. */
int cogo_own_signals_send(const struct identity *identity, const siginfo_t *info);
/* Requests the cancellation of the task that has the identity, if there is one. */
void cogo_own_signals_cancel(const struct identity *identity);

/* For a handler's wrapper. Returns true if a task has taken the signal over, to handle it later. */
bool cogo_own_signals_intercept(const siginfo_t *info, bool for_this_thread);

enum routing { ROUTED, TAKER_IS_BUSY, NO_TAKER };

/* For the router: gives a signal that is pending for the process to a task that waits. A taker that
 * is busy will soon get it from the kernel. */
enum routing cogo_own_signals_route(int number);

/* In a child of fork. */
void cogo_own_signals_forget(void);
