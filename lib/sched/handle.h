/* A task's references: one for each handle, and one of its own until it ends. */
#pragma once

#include "sched/task.h"

/* Ends a task that nobody else knows of, without a lock. The caller then releases the record. */
static inline bool handle_finish_unseen(co_task *task)
{
    /* Acquire: pairs with the decrement in co_detach. */
    if (atomic_load_explicit(&task->references, memory_order_acquire) != 1 || task->name)
        return false;
    task_move(task, TASK_RUNNING, TASK_FREE);
    return true;
}

/* Ends any task: publishes its result, wakes its joiners, and drops its own reference. */
void cogo_handle_finish(co_task *task, void *result);

/* Under the task's lock. Returns 0 and its result if it has ended, -EDEADLK if it is the caller, or
 * else -EAGAIN. Its end wakes the waiters in `joiners`. */
int cogo_handle_try_result(const co_task *task, void **result);
