/* What an interruption, which is a cancellation or a passed limit, does to a hooked call.
 *
 * The program knows that its calls can be interrupted, so they just fail. A library does not know.
 * If its wait for an answer merely failed, it could keep the connection, and take that answer for
 * the next request's. So a library is shown only failures that it was written for:
 *
 * - A wait on a connection breaks the connection (hooks/breaking.h).
 * - An event loop, or a wait for another thread's wake-up, has no connection of its own, and may
 *   treat an error as fatal. It gets EINTR, as if a signal had come, and may wait again.
 *
 * Whose call it is follows from the hook's return address, unless the task has chosen a mode. That
 * address is looked at only after an interruption. */
#pragma once

#include "hooks/hook.h"

#include "hooks/caller.h"

/* As hook_begin, for a hook whose wait an interruption can end. */
ALWAYS_INLINE co_task *hook_begin_interruptible(void)
{
    co_task *self = hook_begin();
    if (!self)
        return NULL;
    hooks_of(self)->caller = __builtin_return_address(0);
    if (hook_is_diverted(self))
        cogo_test_cancellation(self, true);
    return self;
}

/* Whether a wait's result is an interruption. The kernel gives ETIMEDOUT too. */
static inline bool is_interruption(const co_task *self, long result)
{
    return (result == -ECANCELED && wait_is_cancelled(self)) ||
           (result == -ETIMEDOUT && deadline_has_passed(wait_deadline(self, CO_FOREVER)));
}

/* -ECANCELED or -ETIMEDOUT if a wait that began now would be interrupted, and otherwise 0. */
static inline int pending_interruption(const co_task *self)
{
    return wait_is_cancelled(self)             ? -ECANCELED
           : is_interruption(self, -ETIMEDOUT) ? -ETIMEDOUT
                                               : 0;
}

/* Whose treatment the hooked call that the task is in gets. */
COLD enum caller cogo_interrupted_caller(co_task *self);

/* For a cancelled task's call that may have to wait. The program's own is never tried. A library's
 * usually is, so that it can finish its work or say goodbye to its server. */
COLD bool cogo_interruption_lets_try(co_task *self, bool writes);

/* Spends budget. Returns whether a call that may wait, and writes nothing, is to fail untried. */
static inline bool hook_is_refused(co_task *self)
{
    wait_spend_budget();
    return unlikely(wait_is_cancelled(self)) && !cogo_interruption_lets_try(self, false);
}

/* Whether the caller of the hook takes `result` only in the form of EINTR. */
static inline bool needs_eintr(co_task *self, long result)
{
    return unlikely(is_interruption(self, result)) &&
           cogo_interrupted_caller(self) == CALLER_UNFAILING;
}

/* A wait that is about to give EINTR first goes on, uninterrupted, until the moment that this
 * returns. That is 0 for at once, or else no later than the wait's own `deadline`. */
COLD int64_t cogo_eintr_moment(co_task *self, int64_t deadline);
