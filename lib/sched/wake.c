/* Choosing the run queue for a task whose wait has been claimed. */
#include "sched/executor.h"
#include "sched/observer.h"
#include "sched/priority.h"
#include "sched/run_queue.h"
#include "sched/thread_wait.h"
#include "sched/wait.h"

/* The task may end, and the runtime stop, as soon as it is queued. */
void cogo_send_from_outside(co_task *task)
{
    external_enter();
    atomic_fetch_add_explicit(&cogo_external.wakeups, 1, memory_order_relaxed);
    if (task->pins)
        cogo_inbox_send(load_relaxed(&task->executor), task);
    else
        cogo_global_push(task);
    external_leave();
}

static NOINLINE void wake_elsewhere(struct executor *executor, co_task *task)
{
    if (task->kind == TASK_THREAD) {
        cogo_thread_wake(task);
        return;
    }
    OBSERVE(woken, task);
    if (executor)
        executor->kind->send(executor, task);
    else
        cogo_send_from_outside(task);
}

static bool may_run_on(const struct executor *executor, const co_task *task)
{
    return executor && task->kind != TASK_THREAD &&
           (!task->pins || load_relaxed(&task->executor) == executor);
}

NOINLINE void cogo_push_and_unlock(struct executor *executor, co_task *task)
{
    bool offered = run_queue_offer(worker_of(executor), task);
    owner_unlock(&executor->queue_lock);
    if (offered)
        idle_notify();
}

ALWAYS_INLINE void wake_here(struct executor *executor, co_task *task)
{
    count_up(&executor->wakeups, 1);
    owner_lock(&executor->queue_lock);
    if (unlikely(load_relaxed(&executor->eager_wakes) > 0)) {
        executor->kind->wake_eagerly(executor, task);
        return;
    }
    co_task *displaced = load_relaxed(&executor->run_next);
    store_relaxed(&executor->run_next, task);
    if (displaced)
        cogo_push_and_unlock(executor, displaced);
    else
        owner_unlock(&executor->queue_lock);
}

/* Returns false if the task is to go to the ordinary queues. */
static bool wake_ranked(struct executor *executor, co_task *task)
{
    if (!task_is_ranked(task) || !executor->kind->push_ranked(executor, task))
        return false;
    count_up(&executor->wakeups, 1);
    return true;
}

static NOINLINE void wake_here_with_chores(struct executor *executor, co_task *task)
{
    OBSERVE(woken, task);
    if (!wake_ranked(executor, task))
        wake_here(executor, task);
}

ALWAYS_INLINE void wake(co_task *task)
{
    struct executor *executor = current_executor();
    if (unlikely(!may_run_on(executor, task)))
        wake_elsewhere(executor, task);
    else if (unlikely(observer_present() || task->rank))
        wake_here_with_chores(executor, task);
    else
        wake_here(executor, task);
}

static COLD void wake_sanitized(co_task *task)
{
    happens_before(resumption_token(task));
    wake(task);
}

void cogo_wait_wake(co_task *task)
{
    if (sanitizer_active())
        wake_sanitized(task);
    else
        wake(task);
}

ALWAYS_INLINE void wake_in_turn(co_task *task, bool keeps_one)
{
    struct executor *executor = current_executor();
    if (!may_run_on(executor, task) || (load_relaxed(&task->executor) != executor &&
                                        executor->kind->sends_back(executor, task, keeps_one))) {
        wake_elsewhere(executor, task);
        return;
    }
    OBSERVE(woken, task);
    if (unlikely(task->rank) && wake_ranked(executor, task))
        return;
    count_up(&executor->wakeups, 1);
    task_prefetch(task);
    owner_lock(&executor->queue_lock);
    queue_push(executor, task);
    owner_unlock(&executor->queue_lock);
}

void cogo_wait_wake_in_turn(co_task *task)
{
    wake_in_turn(task, false);
}

void cogo_wait_wake_after_events(struct task_list tasks)
{
    for (co_task *task; (task = task_list_pop(&tasks));)
        wake_in_turn(task, true);
}

void cogo_wait_wake_all(struct task_list tasks)
{
    for (co_task *task; (task = task_list_pop(&tasks));)
        cogo_wait_wake(task);
}

/* `cancelled` holds the bits that the caller has set. */
static void interrupt(co_task *task, uint8_t cancelled)
{
    /* Seq_cst: see wait_begin. */
    uint8_t state = atomic_load(&task->state);
    if (cancellation_ends(cancelled, state) && load_relaxed(&task->epoch) == cogo_fork_epoch &&
        wait_claim_from(task, state, -ECANCELED))
        cogo_wait_wake(task);
}

static void cancel(co_task *task, uint8_t cancelled)
{
    happens_before(cancellation_token(task));
    /* Seq_cst: see wait_begin. */
    atomic_fetch_or(&task->cancelled, cancelled);
    interrupt(task, cancelled);
}

void cogo_wait_wake_from_anywhere(co_task *task, bool interrupting)
{
    struct executor *executor = current_executor();
    if (task->kind == TASK_THREAD ||
        (!interrupting && executor && running_task(executor) && !executor->no_switch &&
         !load_relaxed(&executor->queue_lock.owner_inside))) {
        cogo_wait_wake(task);
        return;
    }
    happens_before(resumption_token(task));
    external_enter();
    /* A spare retires without regard to the unpinned tasks that last ran on it. */
    struct executor *home = load_relaxed(&task->executor);
    cogo_inbox_send(task->pins || home->kind->is_lasting(home) ? home
                                                               : &cogo_scheduler.workers->executor,
                    task);
    external_leave();
}

void cogo_wait_cancel(co_task *task)
{
    cancel(task, CANCELLED_FOR_GOOD);
}

void cogo_wait_force_cancel(co_task *task)
{
    cancel(task, CANCELLED_FOR_GOOD | CANCELLED_BY_FORCE);
}

void cogo_wait_interrupt(co_task *task)
{
    interrupt(task, CANCELLED_BY_SCOPE);
}
