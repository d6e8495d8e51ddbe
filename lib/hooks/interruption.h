/* What an interruption, which is a cancellation or a passed limit, does to a hooked call.
 *
 * The program knows that its calls can be interrupted, so they just fail. A library does not know.
 * If its wait for an answer merely failed, it could keep the connection, and take that answer for
 * the next request's. So a library's call is tried first, and if it has to wait, its connection is
 * broken, which is a failure that the library was written for. An event loop, or a wait for another
 * thread's wake-up, has no connection of its own and treats a failure as fatal, so it goes on.
 *
 * Whose call it is follows from the hook's return address, unless the task has chosen a mode. That
 * address is looked at only after an interruption. */
#pragma once

#include "hooks/hook.h"

#include "io/watch.h"

/* The return address of the latest hook that began as below. Copy it before anything can switch. */
extern HIDDEN THREAD_LOCAL const void *cogo_hook_caller;

/* As hook_begin, for a hook whose wait an interruption can end. */
ALWAYS_INLINE co_task *hook_begin_interruptible(void)
{
    co_task *self = hook_begin();
    if (self)
        cogo_hook_caller = __builtin_return_address(0);
    return self;
}

/* Whether a wait's result is an interruption. The kernel gives ETIMEDOUT too. */
static inline bool is_interruption(const co_task *self, long result)
{
    return (result == -ECANCELED && wait_is_cancelled(self)) ||
           (result == -ETIMEDOUT && deadline_has_passed(wait_deadline(self, CO_FOREVER)));
}

/* Whether the hooked call that the task is in gets a library's treatment. */
COLD bool cogo_interruption_breaks(const co_task *self, const void *caller);

COLD bool cogo_interruption_lets_try(co_task *self, const void *caller);

/* For the start of a call that may wait: whether it is to fail without being tried. */
static inline bool is_cancelled_at_once(co_task *self, const void *caller)
{
    return unlikely(wait_is_cancelled(self)) && !cogo_interruption_lets_try(self, caller);
}

/* Spends budget, and returns 0 or -ECANCELED accordingly. */
static inline int hook_gate(co_task *self, const void *caller)
{
    wait_spend_budget();
    return is_cancelled_at_once(self, caller) ? -ECANCELED : 0;
}

/* Breaks a stream socket or a pipe, unless it is standard input, output or error. From then on
 * hooked transfers give ECONNRESET. Returns whether it was whole until now. */
COLD bool cogo_stream_break(const struct watch *watch);

COLD bool cogo_stream_is_still_broken(struct descriptor *entry);

static inline bool stream_is_broken(struct descriptor *entry)
{
    return unlikely(load_relaxed(&entry->broken_inode)) && cogo_stream_is_still_broken(entry);
}

/* What becomes of a library's poll or select. */
enum poll_ending {
    POLL_REPORTS_BREAK, /* connections have been broken, which the next look finds */
    POLL_FAILS,
    POLL_GOES_ON, /* it waits only for wake-ups */
};

/* Breaks what an interrupted library was polling. */
COLD enum poll_ending cogo_interrupt_poll(const struct watch *watches, size_t count);
