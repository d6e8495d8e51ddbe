#include "sched/task.h"
#include "base/memory.h"
#include "sched/task_identity.h"
#include "sched/wait.h"

#include <stdlib.h>

uint8_t cogo_fork_epoch;

void cogo_log_add_task(struct log_buffer *line, const co_task *task)
{
    if (task->kind == TASK_THREAD) {
        cogo_log_add(line, "a plain thread");
        return;
    }
    cogo_log_add(line, "task ");
    if (task->name) {
        cogo_log_add_quoted(line, task->name);
        cogo_log_add(line, " ");
    }
    cogo_log_add(line, "(id ");
    cogo_log_add_number(line, task->id);
    cogo_log_add(line, ")");
}

void cogo_fatal(const co_task *task, const char *cause)
{
    struct log_buffer line;
    cogo_log_begin(&line);
    if (task) {
        cogo_log_add_task(&line, task);
        cogo_log_add(&line, ": ");
    }
    cogo_log_add(&line, cause);
    cogo_log_print(&line);
    abort();
}

void cogo_task_attach(co_task *task, struct attachment *attachment)
{
    spin_lock(&task->lock);
    attachment->next = task->attachments;
    task->attachments = attachment;
    spin_unlock(&task->lock);
}

void cogo_task_detach(co_task *task, struct attachment *attachment)
{
    spin_lock(&task->lock);
    struct attachment **link = &task->attachments;
    while (*link != attachment)
        link = &(*link)->next;
    *link = attachment->next;
    spin_unlock(&task->lock);
}

uint64_t co_task_id(const co_task *task)
{
    return task ? task->id : 0;
}

const char *co_task_name(const co_task *task)
{
    return task && task->name ? task->name : "";
}

/* Handles: how a task's end reaches its joiners, and when its record is free again. */

/* In a joiner's flags. Code written for threads may keep the address of errno across a join, and
 * its descriptors are registered where it ran, so it goes back there unless that worker is stuck.
 */
enum { PREFERS_ITS_WORKER = 1 };

void cogo_handle_finish(co_task *task, void *result)
{
    struct task_list joiners = {0};
    spin_lock(&task->lock);
    task->value = result;
    task_move(task, TASK_RUNNING, TASK_DONE);
    waitq_claim_all(&task->joiners, &joiners);
    spin_unlock(&task->lock);
    for (co_task *joiner; (joiner = task_list_pop(&joiners));) {
        if (joiner->waiter.flags & PREFERS_ITS_WORKER)
            cogo_wait_wake_in_turn(joiner);
        else
            cogo_wait_wake(joiner);
    }
    co_detach(task);
}

static void forget_name(co_task *task)
{
    spin_lock(&task->lock);
    char *name = task->name;
    task->name = NULL;
    spin_unlock(&task->lock);
    cogo_free(name);
}

void co_detach(co_task *task)
{
    if (!task)
        return;
    /* Acq_rel: pairs with itself, so that every use of a handle precedes the record's reuse. */
    uint32_t before = atomic_fetch_sub_explicit(&task->references, 1, memory_order_acq_rel);
    if (before > 1)
        return;
    if (load_relaxed(&task->state) != TASK_DONE)
        cogo_fatal(task, "its handle was released more often than it was retained");
    if (task->name)
        forget_name(task);
    struct executor *executor = current_executor();
    if (!executor_caches_records(executor)) {
        cogo_record_release_uncached(task);
        return;
    }
    task_move(task, TASK_DONE, TASK_FREE);
    record_release(&executor->caches.records, task);
}

co_task *co_task_retain(co_task *task)
{
    if (task)
        atomic_fetch_add_explicit(&task->references, 1, memory_order_relaxed);
    return task;
}

int cogo_handle_try_result(const co_task *task, void **result)
{
    if (load_relaxed(&task->state) != TASK_DONE)
        return task == co_self() ? -EDEADLK : -EAGAIN;
    happens_after(progress_token(task));
    if (result)
        *result = task->value;
    return 0;
}

static int await_end(co_task *self, co_task *task, int64_t deadline)
{
    bool late = deadline_has_passed(deadline);
    spin_lock(&task->lock);
    bool done = load_relaxed(&task->state) == TASK_DONE;
    if (done || late) {
        spin_unlock(&task->lock);
        return done ? 0 : -ETIMEDOUT;
    }
    int flags = self->uses_hooks && !self->migrate_in_hooks ? PREFERS_ITS_WORKER : 0;
    wait_enqueue(self, &task->joiners, WAIT_JOIN, task, true)->flags = flags;
    spin_unlock(&task->lock);
    int outcome = cogo_wait_park(self, deadline);
    if (outcome < 0) {
        spin_lock(&task->lock);
        waitq_remove(&task->joiners, &self->waiter);
        spin_unlock(&task->lock);
    }
    return outcome;
}

int co_join(co_task *task, void **result, co_deadline deadline)
{
    if (!task)
        return -EINVAL;
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    if (self == task)
        return -EDEADLK;
    bool holds = self->uses_hooks && !self->migrate_in_hooks && task_has_own_identity(self);
    if (holds)
        task_hold_identity(self);
    int error = await_end(self, task, wait_deadline(self, deadline));
    if (holds)
        task_release_identity(self);
    if (error)
        return error;
    happens_after(progress_token(task));
    if (result)
        *result = task->value;
    co_detach(task);
    return 0;
}
