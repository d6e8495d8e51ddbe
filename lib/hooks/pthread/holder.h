/* Tasks that hold libc's locks. libc knows only the thread identity, so a holder keeps that. */
#pragma once

#include "hooks/hook.h"
#include "hooks/pthread/lot.h"

/* The task that this thread is running, even where hooks may not switch. */
static inline co_task *present_task(void)
{
    struct executor *executor = current_executor();
    return likely(!executor) ? NULL : running_task(executor);
}

enum lock_wait_step { LOCK_WAIT_BEGINS, LOCK_WAIT_SUCCEEDS, LOCK_WAIT_CEASES };

/* As cogo_lot_await, for a lock that has holders, which then rank with the caller's class.
 * `announce` is optional. The wait ceases while signal handlers run, since they may never return.
 */
int cogo_await_holders(co_task *self, struct lot_wait wait, bool polls, int (*attempt)(void *lock),
                       void (*announce)(void *lock, enum lock_wait_step step), void *lock);

static inline int await_holders(co_task *self, struct lot_wait wait, bool polls,
                                int (*attempt)(void *lock), void *lock)
{
    return cogo_await_holders(self, wait, polls, attempt, NULL, lock);
}

/* Counts the lock if `result` says that a task has taken it, and returns `result`. */
static inline int holder_note(int result)
{
    co_task *self = result ? NULL : present_task();
    if (self)
        task_gains_thread_lock(self);
    return result;
}

static inline void holder_note_unlock(void)
{
    co_task *self = present_task();
    if (self)
        task_loses_thread_lock(self);
}

/* Owner records are for the locks that have no room to name their owner. A thread sees only those
 * of its own tasks, which are all that libc cannot tell apart. An owner record pins its owner. */

co_task *cogo_recorded_owner(const void *lock);
/* Both count the lock, and nest. Without memory for an owner record, the lock counts as the
 * thread's. */
void cogo_owner_record_add(co_task *self, void *lock);
void cogo_owner_record_drop(co_task *self, const void *lock);
