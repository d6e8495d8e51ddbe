#include "hooks/interruption.h"

#include <cogo/hooks.h>

enum { READS_FOR_A_REFUSAL = 256 };

#define EINTR_INTERVAL (100 * MILLISECOND)

enum caller cogo_interrupted_caller(co_task *self)
{
    const struct hook_state *hooks = hooks_of(self);
    if (hooks->interrupt_mode == CO_INTERRUPT_FAIL ||
        load_relaxed(&self->cancelled) & CANCELLED_BY_JUMP)
        return CALLER_PROGRAM;
    enum caller caller = cogo_caller_at(hooks->caller);
    return hooks->interrupt_mode == CO_INTERRUPT_BREAK && caller == CALLER_PROGRAM ? CALLER_LIBRARY
                                                                                   : caller;
}

/* A loop over a peer that is always ready never waits, so now and then a call is refused. A write
 * may be a wake-up or a line of a log, and is refused only when the count wraps. */
bool cogo_interruption_lets_try(co_task *self, bool writes)
{
    if (cogo_interrupted_caller(self) == CALLER_PROGRAM)
        return false;
    uint16_t tries = ++hooks_of(self)->tries;
    return writes ? tries != 0 : tries % READS_FOR_A_REFUSAL != 0;
}

/* Most callers answer EINTR by waiting again, and many of them start their timeout afresh. So every
 * second wait runs to its own end, and such a caller neither spins nor misses its timeout. The
 * second wait may also be a new one, by a caller that heeds EINTR, so it must not last for ever. */
int64_t cogo_eintr_moment(co_task *self, int64_t deadline)
{
    if (++hooks_of(self)->refusals % 2)
        return 0;
    return deadline == NEVER ? co_after(EINTR_INTERVAL).ns : deadline;
}
