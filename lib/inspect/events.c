#include "inspect/events.h"

#include "inspect/cpu_time.h"
#include "inspect/reasons.h"
#include "inspect/stack_use.h"
#include "inspect/trace.h"
#include "sched/executor.h"
#include "sched/observer.h"
#include "sched/operations.h"
#include "sched/view.h"

#include <cogo/trace.h>

static struct spinlock changing;
static _Atomic unsigned listeners;
static _Atomic(const co_observer *) callbacks;

static bool is_on(enum listener listener)
{
    return load_relaxed(&listeners) & listener;
}

enum callback { ON_SPAWN, ON_RESUME, ON_SUSPEND, ON_EXIT };

static void call_back(enum callback which, co_task *task, co_wait_reason reason)
{
    /* Acquire: pairs with the store in co_observe. */
    const co_observer *user = atomic_load_explicit(&callbacks, memory_order_acquire);
    if (!user)
        return;
    int saved = errno;
    switching_disable();
    if (which == ON_SPAWN && user->spawn)
        user->spawn(task, user->context);
    else if (which == ON_RESUME && user->resume)
        user->resume(task, user->context);
    else if (which == ON_SUSPEND && user->suspend)
        user->suspend(task, reason, user->context);
    else if (which == ON_EXIT && user->exit)
        user->exit(task, user->context);
    switching_enable();
    errno = saved;
}

/* A waker may have changed the state already, so a wait is told from a yield by its stamp, which
 * is cleared at the start of each turn. */
static co_wait_reason reason_of(const co_task *task)
{
    return !load_relaxed(&task->since) || load_relaxed(&task->state) == TASK_NEW
               ? CO_WAIT_NONE
               : cogo_reason(load_relaxed(&task->reason))->public;
}

static void spawned(co_task *task)
{
    if (is_on(LISTENER_TRACE))
        cogo_trace_add(TRACE_SPAWN, task, 0);
    call_back(ON_SPAWN, task, CO_WAIT_NONE);
    happens_before(resumption_token(task));
}

static void woken(co_task *task)
{
    if (is_on(LISTENER_TRACE))
        cogo_trace_add(TRACE_WAKE, task, 0);
}

static void stolen(int victim, int count)
{
    if (is_on(LISTENER_TRACE))
        cogo_trace_add_steal(victim, count);
}

static void resuming(struct executor *executor, co_task *task)
{
    if (is_on(LISTENER_STACKS))
        cogo_stack_use_prepare(executor, task);
    if (is_on(LISTENER_TRACE))
        cogo_trace_add(load_relaxed(&task->state) == TASK_NEW ? TRACE_START : TRACE_RESUME, task,
                       reason_of(task));
    task_forget_wait(task);
    call_back(ON_RESUME, task, CO_WAIT_NONE);
    if (is_on(LISTENER_CPU_TIME))
        cogo_cpu_time_begin_turn(task, executor_thread_id(executor));
}

static void suspending(struct executor *executor, co_task *task)
{
    cogo_cpu_time_end_turn(task);
    if (is_on(LISTENER_STACKS) && task->kind == TASK_SHARED)
        cogo_stack_use_measure(executor, task, false);
    call_back(ON_SUSPEND, task, reason_of(task));
    if (is_on(LISTENER_TRACE))
        cogo_trace_add(TRACE_SUSPEND, task, reason_of(task));
}

static void ending(struct executor *executor, co_task *task)
{
    cogo_cpu_time_end_turn(task);
    if (is_on(LISTENER_STACKS))
        cogo_stack_use_measure(executor, task, true);
    call_back(ON_EXIT, task, CO_WAIT_NONE);
    if (is_on(LISTENER_TRACE))
        cogo_trace_add(TRACE_END, task, 0);
}

static const struct observer observer = {spawned, woken, stolen, resuming, suspending, ending};

void cogo_listener_set(enum listener listener, bool on)
{
    spin_lock(&changing);
    unsigned others = load_relaxed(&listeners) & ~(unsigned)listener;
    store_relaxed(&listeners, on ? others | listener : others);
    store_relaxed(&cogo_observer, on || others ? &observer : NULL);
    spin_unlock(&changing);
    /* Sends the workers to their schedulers, where they notice. The monitor would, a bit later. */
    if (phase_has_workers(external_enter()))
        cogo_workers_interrupt();
    external_leave();
}

void cogo_listeners_forget(void)
{
    changing = (struct spinlock){0};
    cogo_listener_set(LISTENER_TRACE, false);
    cogo_listener_set(LISTENER_STACKS, false);
}

int co_observe(const co_observer *user)
{
    for (size_t i = 0; user && i < ARRAY_LENGTH(user->reserved); i++)
        if (user->reserved[i])
            return -EINVAL;
    /* Release: pairs with call_back. */
    atomic_store_explicit(&callbacks, user, memory_order_release);
    cogo_listener_set(LISTENER_CALLBACKS, user != NULL);
    return 0;
}
