/* One-shot timers and tickers. One that nobody waits for costs the runtime nothing. */
#ifndef COGO_TIMER_H
#define COGO_TIMER_H

#include <cogo/deadline.h>

/** A timer or a ticker. Any task or thread may use it, and each tick goes to one waiter. */
typedef struct co_timer co_timer;

/** Makes a timer that ticks once, at `when`; CO_FOREVER makes a stopped one. Returns NULL when
 * there is no memory. */
CO_API co_timer *co_timer_new(co_deadline when);

/** Makes a timer that ticks every `period` nanoseconds from now. The ticks stay on that grid
 * however late they are taken: a slow reader gets one for all that it has missed. Returns NULL when
 * there is no memory or the period is not above 0. */
CO_API co_timer *co_ticker_new(int64_t period);

/** Waits for a tick and takes it. `tick`, unless NULL, receives the moment for which it was set,
 * the latest one if some were missed. On a stopped timer the wait goes on until after a reset.
 * Returns 0, -ETIMEDOUT, -ECANCELED, -ENOMEM or -EINVAL. */
CO_API int co_timer_wait(co_timer *timer, int64_t *tick, co_deadline deadline);

/** Makes any timer tick once, at `when`, for present waiters too. A tick that has not been taken is
 * dropped, so none is ever stale. Returns 1 if a tick was due or still to come, 0 if not, or
 * -EINVAL. */
CO_API int co_timer_reset(co_timer *timer, co_deadline when);

/** As co_timer_reset, but makes it tick every `period` nanoseconds from now. */
CO_API int co_ticker_reset(co_timer *timer, int64_t period);

/** As co_timer_reset, with no further tick. */
CO_API int co_timer_stop(co_timer *timer);

/** Frees a timer, stopped or not, that nobody waits for. NULL is ignored. */
CO_API void co_timer_free(co_timer *timer);

#endif
