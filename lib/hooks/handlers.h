/* What the other hooks know of signal handlers. */
#pragma once

#include "base/internal_fd.h"
#include "base/kernel_signals.h"

#include <setjmp.h>
#include <ucontext.h>

/* How many handlers have returned, for pause and sigsuspend in ordinary tasks. */
struct handler_runs {
    _Atomic uint32_t count; /* a futex, woken while there are watchers */
    _Atomic int watchers;
    _Atomic uint32_t counts[KERNEL_SIGNALS];
    /* An eventfd that nobody reads. It is rung while there are suspenders. */
    struct internal_fd bell;
    _Atomic int suspenders;
};

extern HIDDEN struct handler_runs cogo_handler_runs;

/* A handler that is running, and may not wait. It lies in the frame of the handler's wrapper. */
struct handler_frame {
    struct handler_frame *outer;
    const ucontext_t *interrupted;
    const struct identity *addressee; /* to which pthread_kill has sent the signal, or NULL */
    bool is_for_fault;
    bool can_be_left;
    sigjmp_buf exit; /* if so, a jump there ends the handler as if it had returned */
};
