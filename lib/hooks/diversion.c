/* What a task may have to do at the edge of a hook, before it goes on: run signal handlers, act on
 * pthread_cancel, make a jump for a handler, or end. Any of those may never return, so the task
 * first steps out of all the hooks that it is in. */
#include "hooks/hook.h"

#include "hooks/jumps.h"
#include "signals/own_signals.h"

static uint8_t diversions_of(co_task *self)
{
    /* Acquire: pairs with task_divert. */
    return atomic_load_explicit(&hooks_of(self)->diversions, memory_order_acquire);
}

static int leave_hooks(co_task *self)
{
    int depth = 0;
    for (; task_is_in_hook(self); depth++)
        task_step_out_of_hook(self);
    return depth;
}

void cogo_test_cancellation(co_task *self, bool at_cancellation_point)
{
    struct own_signals *own = current_own_signals();
    if (!own || !cancellation_is_due(own, at_cancellation_point))
        return;
    leave_hooks(self);
    pthread_exit(PTHREAD_CANCELED);
}

/* The kernel restarts no wait with a timeout, and no wait for a signal. */
static bool wait_may_restart(co_task *self, const struct own_signals *own)
{
    uint8_t reason = own->interrupted_reason;
    return !hooks_of(self)->has_timeout && reason != WAIT_SLEEP && reason != WAIT_POLL &&
           reason != WAIT_SIGNAL;
}

/* Returns whether a wait was ended for the handlers' sake, and is to begin again. */
static bool run_handlers(co_task *self, struct own_signals *own)
{
    bool interrupted = own->interrupted;
    bool may_restart = wait_may_restart(self, own);
    bool restores_mask = own->restores_mask;
    uint64_t mask = own->mask_to_restore;
    own->interrupted = own->restores_mask = own->handler_forbids_restart = false;
    hooks_of(self)->has_timeout = false;
    int saved = errno;
    cogo_own_signals_raise(own, NULL, true);
    bool restarts = interrupted && may_restart && !own->handler_forbids_restart;
    if (restores_mask)
        cogo_own_signals_mask(own, SIG_SETMASK, mask, true);
    errno = saved;
    return restarts;
}

bool cogo_run_handlers_in_place(co_task *self)
{
    struct own_signals *own = current_own_signals();
    if (!own || cancellation_is_due(own, false))
        return false;
    int depth = leave_hooks(self);
    own->interrupted = false;
    own->waiter_is_queued = true;
    cogo_own_signals_raise(own, NULL, false);
    own->waiter_is_queued = false;
    while (depth--)
        task_enter_hook(self);
    return true;
}

bool cogo_hook_divert(co_task *self, bool may_cancel)
{
    if (diversions_of(self) & DIVERT_END) {
        task_undivert(self, DIVERT_END);
        cogo_task_exit(NULL);
    }
    if (diversions_of(self) & DIVERT_JUMP) {
        leave_hooks(self);
        cogo_make_pending_jump(self);
    }
    struct own_signals *own = current_own_signals();
    if (!own)
        return false;
    cogo_test_cancellation(self, may_cancel && own->interrupted);
    int depth = leave_hooks(self);
    bool restarts = diversions_of(self) & DIVERT_SIGNALS && run_handlers(self, own);
    if (current_own_signals() != own) /* a handler has forked */
        return false;
    if (diversions_of(self) & DIVERT_MOVE)
        own->operations->move(own->thread);
    while (depth--)
        task_enter_hook(self);
    return restarts;
}
