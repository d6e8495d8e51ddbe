#include "sched/wait.h"

#include "sched/executor.h"

#include <cogo/stackless.h>

void cogo_stackless_revive(co_task *task)
{
    if (load_relaxed(&task->state) == TASK_READY) {
        cogo_timer_withdraw(task);
        task->outcome = task->conclude(task, task->outcome);
        task_move(task, TASK_READY, TASK_NEW);
    }
    task->conclude = NULL;
    task->kind = TASK_PRIVATE;
}

int co_suspend_result(void)
{
    return wait_self()->outcome;
}

static int conclude_sleep(co_task *task, int outcome)
{
    (void)task;
    return outcome == -ETIMEDOUT ? 0 : outcome;
}

static int conclude_limited_sleep(co_task *task, int outcome)
{
    (void)task;
    return outcome;
}

int co_suspend_sleep(co_deadline deadline, co_fn next, void *arg)
{
    if (!stackless_is_possible(next))
        return co_sleep_until(deadline);
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    /* A moment that has passed is no wait for the limit to end, but still lets others run. */
    int64_t until = deadline_has_passed(deadline.ns) ? deadline.ns : wait_deadline(self, deadline);
    stackless_prepare(self, next, arg);
    wait_begin(self, WAIT_SLEEP, NULL, true);
    cogo_stackless_park(self, until > 0 ? until : 0,
                        until == deadline.ns ? conclude_sleep : conclude_limited_sleep);
}

static int conclude_join(co_task *joiner, int outcome)
{
    if (outcome < 0) {
        co_task *task = (co_task *)load_relaxed(&joiner->awaited);
        spin_lock(&task->lock);
        waitq_remove(&task->joiners, &joiner->waiter);
        spin_unlock(&task->lock);
    }
    return outcome;
}

static int join_and_keep(co_task *task, co_deadline deadline)
{
    int error = co_join(co_task_retain(task), NULL, deadline);
    if (error)
        co_detach(task);
    return error;
}

int co_suspend_join(co_task *task, co_deadline deadline, co_fn next, void *arg)
{
    if (!task || !stackless_is_possible(next))
        return join_and_keep(task, deadline);
    co_task *self = wait_gate();
    if (!self || self == task)
        return self ? -EDEADLK : -ECANCELED;
    int64_t until = wait_deadline(self, deadline);
    bool late = deadline_has_passed(until);
    spin_lock(&task->lock);
    bool done = load_relaxed(&task->state) == TASK_DONE;
    if (done || late) {
        spin_unlock(&task->lock);
        if (done)
            happens_after(progress_token(task));
        return done ? 0 : -ETIMEDOUT;
    }
    stackless_prepare(self, next, arg);
    wait_enqueue(self, &task->joiners, WAIT_JOIN, task, true);
    spin_unlock(&task->lock);
    cogo_stackless_park(self, until, conclude_join);
}

int co_suspend_until_ended(co_task *task, co_fn next, void *arg)
{
    co_task *self = wait_spend_budget();
    if (!task || self == task)
        return task ? -EDEADLK : -EINVAL;
    spin_lock(&task->lock);
    bool waits = load_relaxed(&task->state) != TASK_DONE;
    bool stackless = waits && stackless_is_possible(next);
    if (stackless)
        stackless_prepare(self, next, arg);
    if (waits)
        wait_enqueue(self, &task->joiners, WAIT_JOIN, task, false);
    spin_unlock(&task->lock);
    if (stackless)
        cogo_stackless_park(self, NEVER, conclude_join);
    if (waits)
        cogo_wait_park(self, NEVER);
    happens_after(progress_token(task));
    return 0;
}
