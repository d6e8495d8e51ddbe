/* What the hooks keep for a task. It lies in the task's record, and only the task itself uses it.
 * The scheduler clears it at a spawn. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a task has to do as it leaves a hook: see hooks/diversion.c. */
enum diversion {
    DIVERT_SIGNALS = 1,
    DIVERT_CANCEL = 2, /* pthread_cancel has been called */
    DIVERT_JUMP = 4,   /* see hooks/jumps.h */
    DIVERT_END = 8,    /* a libco coroutine that has been released */
    DIVERT_MOVE = 16,  /* cogo-run has started a kernel thread for it */
};

struct hook_state {
    /* For interruptions: see hooks/interruption.h. */
    const void *caller;     /* the return address of the latest hook that can be interrupted */
    uint16_t tries;         /* calls that libraries have begun since the cancellation; it wraps */
    uint16_t broken_port;   /* of the server to which a connection was last broken, or 0 */
    uint8_t refusals;       /* waits that were interrupted since a limit last ended; it wraps */
    uint8_t interrupt_mode; /* a co_interrupt_mode */

    _Atomic uint8_t diversions; /* any thread may add to them */
    bool has_timeout;           /* the wait that a signal has ended had the descriptor's */
};

/* The interruption that a limit caused is over when the limit ends. */
static inline void hook_state_end_limit(struct hook_state *hooks)
{
    hooks->broken_port = hooks->refusals = 0;
}
