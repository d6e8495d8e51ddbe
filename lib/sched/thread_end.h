/* Finishing a plain thread's attachments as it ends, as a task's are. */
#pragma once

#include "sched/task.h"

bool cogo_thread_watch_end(co_task *self);

/* For a caller that is about to attach something to itself. Returns false if memory is short. */
static inline bool attachments_will_finish(co_task *self)
{
    return self->kind != TASK_THREAD || cogo_thread_watch_end(self);
}
