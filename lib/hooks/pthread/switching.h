/* When a task may be switched out in a call that takes a lock.
 *
 * A task with a thread identity of its own always may. One that shares its worker's identity might
 * be inside malloc, whose per-thread cache the next task would then corrupt. The hooks are plain
 * libc for code that is known to be the allocator's (hooks/allocator.h). For other code such a task
 * first blocks its worker for a while, in two cases:
 *
 * - The allocator is linked into the program, and the call comes from the program.
 * - COGO_THREAD_IDENTITY is `worker`, under which a short wait for a lock does not switch. */
#pragma once

#include "hooks/pthread/lot.h"

enum holder {
    HOLDER_PARKED_TASK,
    HOLDER_RUNNING_TASK, /* or not known for the moment */
    HOLDER_OTHER,
};

/* As cogo_lot_await, for a lock that allocators use. `caller` is the hook's return address. */
int cogo_await_lock(co_task *self, const void *caller, struct lot_wait wait, bool polls,
                    int (*attempt)(void *lock), enum holder (*holder_of)(void *lock), void *lock);

void cogo_lock_budget_spent(co_task *self);
void cogo_lock_count_shared_call(co_task *self, const void *caller);

/* At the start of a call that can wait for a lock, so that a loop which only locks and unlocks lets
 * the worker's other tasks run. */
ALWAYS_INLINE void lock_spend_budget(co_task *self, const void *caller)
{
    if (unlikely(!task_has_own_identity(self)))
        cogo_lock_count_shared_call(self, caller);
    else if (call_budget_is_spent(current_executor()))
        cogo_lock_budget_spent(self);
}
