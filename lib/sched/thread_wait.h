/* How a plain thread parks: on a futex, or in ppoll if it also waits for descriptors. */
#pragma once

#include "base/futex.h"
#include "sched/task.h"

#include <poll.h>

int cogo_thread_park(co_task *self, int64_t deadline);
void cogo_thread_wake(co_task *task);
/* Where the record of a thread lies, if it is parked on the futex at this address. */
const co_task *cogo_thread_task_at(uintptr_t futex);

/* A thread-local flag, which is set while the thread is blocked until another thread or a task
 * acts. The deadlock check reads it where the kernel will not say what a thread is blocked in. */
_Atomic bool *cogo_thread_awaits_others(void);

/* As futex_wait, with that flag set unless there is a deadline. */
static inline bool futex_wait_for_others(_Atomic uint32_t *word, uint32_t expected,
                                         int64_t deadline)
{
    _Atomic bool *flag = cogo_thread_awaits_others();
    store_relaxed(flag, deadline == NEVER);
    bool in_time = futex_wait(word, expected, deadline);
    store_relaxed(flag, false);
    return in_time;
}

/* Before wait_begin, for a thread that will park polling. Returns 0 or a negative errno value. */
int cogo_thread_prepare_polling(co_task *self);
/* Once that wait has ended, however it did. */
void cogo_thread_end_polling(co_task *self);

/* Parks, and also claims the wait with outcomes[i] once descriptors[i] is ready. The array has
 * room for one more than `count`. */
int cogo_thread_park_polling(co_task *self, struct pollfd *descriptors, const int *outcomes,
                             size_t count, int64_t deadline);

/* Finishing a plain thread's attachments as it ends, as a task's are. */

bool cogo_thread_watch_end(co_task *self);

/* For a caller that is about to attach something to itself. Returns false if memory is short. */
static inline bool attachments_will_finish(co_task *self)
{
    return self->kind != TASK_THREAD || cogo_thread_watch_end(self);
}
