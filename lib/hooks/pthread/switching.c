#include "hooks/pthread/switching.h"

#include "hooks/allocator.h"
#include "hooks/pthread/holder.h"
#include "signals/own_signals.h"

#define FIRST_SLICE (200 * MICROSECOND)
#define SLICE MILLISECOND
/* Slices are counted rather than timed, since the whole process may be stopped for any time. */
enum { MOST_SLICES = 100 };

#define LONGEST_TURN (100 * MILLISECOND)
enum { CALLS_BETWEEN_LOOKS = 16 };

static bool shares_by_setting(void)
{
    return !on_local_executor() && cogo_scheduler.config.thread_identity == CO_IDENTITY_WORKER;
}

int cogo_await_lock(co_task *self, const void *caller, struct lot_wait wait, bool polls,
                    int (*attempt)(void *lock), enum holder (*holder_of)(void *lock), void *lock)
{
    bool in_allocator = cogo_may_be_allocator_code(caller);
    bool blocks = !task_has_own_identity(self) && !clock_is_virtual() &&
                  (in_allocator || shares_by_setting());
    for (int slices = 0; blocks && slices < MOST_SLICES; slices++) {
        /* An allocator holds no lock across a switch, and the first task to park has decided for
         * those that follow. */
        enum holder holder = holder_of(lock);
        if (holder == HOLDER_PARKED_TASK || (holder == HOLDER_OTHER && slices && !in_allocator) ||
            lot_is_reserved(wait.address) || cogo_lot_has_sharing_task(wait.address) ||
            moment_has_passed(wait.until))
            break;
        struct lot_wait slice = {wait.address, wait.reason, .until = NO_TIMEOUT};
        slice.until.ns = co_after(slices ? SLICE : FIRST_SLICE).ns;
        int result = cogo_lot_await(cogo_thread_task(), slice, polls, attempt, lock);
        if (result != ETIMEDOUT)
            return result;
    }
    return await_holders(self, wait, polls, attempt, lock);
}

/* A fork handler may be running in the child, where the parent's other tasks must not. */
void cogo_lock_budget_spent(co_task *self)
{
    if (cogo_is_forking())
        return;
    task_enter_hook(self);
    cogo_budget_spent(current_executor());
    task_leave_hook(self);
}

/* Libraries keep thread-local data across a lock that is free, so this yields only as a last
 * resort.
 */
void cogo_lock_count_shared_call(co_task *self, const void *caller)
{
    static THREAD_LOCAL struct {
        unsigned calls;
        uint64_t turn;
        int64_t began;
    } run;
    if (++run.calls < CALLS_BETWEEN_LOOKS || self->thread_locks ||
        cogo_may_be_allocator_code(caller))
        return;
    run.calls = 0;
    int64_t now = clock_now();
    if (run.turn != current_turn()) {
        run.turn = current_turn();
        run.began = now;
    }
    if (now - run.began < LONGEST_TURN || on_local_executor() || cogo_is_forking())
        return;
    task_enter_hook(self);
    /* The tasks that the worker collects during the first yield queue up behind this one. */
    co_gosched();
    co_gosched();
    task_leave_hook(self);
}
