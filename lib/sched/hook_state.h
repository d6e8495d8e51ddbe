/* What the hooks keep for a task. It lies in the task's record, and only the task itself uses it.
 * The scheduler clears it at a spawn. */
#pragma once

#include <stdint.h>

struct hook_state {
    /* For interruptions: see hooks/interruption.h. */
    const void *caller;     /* the return address of the latest hook that can be interrupted */
    uint16_t tries;         /* calls that libraries have begun since the cancellation; it wraps */
    uint16_t broken_port;   /* of the server to which a connection was last broken, or 0 */
    uint8_t refusals;       /* waits that were interrupted since a limit last ended; it wraps */
    uint8_t interrupt_mode; /* a co_interrupt_mode */
};

/* The interruption that a limit caused is over when the limit ends. */
static inline void hook_state_end_limit(struct hook_state *hooks)
{
    hooks->broken_port = hooks->refusals = 0;
}
