/* Holding back pthread_cancel for a part of a hook. Unlike pthread_setcancelstate, neither of these
 * acts on a request. */
#pragma once

#include "signals/own_signals.h"

/* Returns the caller's record if it could be cancelled until now, and otherwise NULL. */
static inline struct own_signals *cancellation_suspend(void)
{
    struct own_signals *own = current_own_signals();
    /* Seq_cst, here and below: as every access to that field. */
    return own && !(atomic_fetch_or(&own->cancellation, CANCEL_DISABLED) & CANCEL_DISABLED) ? own
                                                                                            : NULL;
}

/* Takes the result of the other. A signal handler may have forked in between. */
static inline void cancellation_resume(const struct own_signals *suspended)
{
    struct own_signals *own = suspended ? current_own_signals() : NULL;
    if (own)
        atomic_fetch_and(&own->cancellation, (uint8_t)~CANCEL_DISABLED);
}
