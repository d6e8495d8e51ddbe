/* The tokens by which ThreadSanitizer learns of orderings between tasks; see base/sanitizer.h. */
#pragma once

#include "base/sanitizer.h"
#include "sched/task.h"

/* From the spawner and from each waker, to the task as it goes on. So whatever a waker has done
 * precedes the return from the wait, without a word from the primitive. */
static inline const void *resumption_token(const co_task *task)
{
    return &task->outcome;
}

/* From the task, as it ends or offers an exchange, to its joiner or its partner. */
static inline const void *progress_token(const co_task *task)
{
    return &task->waiter;
}

/* From each canceller, to the task as it notices. */
static inline const void *cancellation_token(const co_task *task)
{
    return &task->cancelled;
}

/* For a new task, whose record has served others. */
static inline void ordering_begin(const co_task *task)
{
    if (!sanitizer_present(SANITIZER_TASK_RACES))
        return;
    cogo_sanitizer_forget(resumption_token(task));
    cogo_sanitizer_forget(progress_token(task));
    cogo_sanitizer_forget(cancellation_token(task));
    cogo_sanitizer_release(resumption_token(task));
}
