/* Rate limiters. Each is a bucket of tokens that fills at a steady rate, up to a size called its
 * burst. One that nobody waits for costs the runtime nothing. */
#ifndef COGO_RATE_H
#define COGO_RATE_H

#include <cogo/deadline.h>

/** Any task or thread may use a rate limiter. */
typedef struct co_rate co_rate;

/** Makes a rate limiter that starts with `burst` tokens and gains `per_second` of them each second.
 * The rate may be a fraction, or 0. Returns 0, -ENOMEM, or -EINVAL if the rate is negative or not
 * finite or the burst is below 1. */
CO_API int co_rate_new(co_rate **rate, double per_second, int burst);

/** Waits for `count` tokens and takes them all at once. Waiters are served strictly in order, so
 * small requests cannot starve a large one. Returns 0, or else takes none and gives -ETIMEDOUT,
 * -ECANCELED, -ENOMEM, or -EINVAL if the count is negative or above the burst. */
CO_API int co_rate_acquire(co_rate *rate, int count, co_deadline deadline);

/** Takes `count` tokens if they are there and nobody waits. Returns 0, -EBUSY or -EINVAL, and never
 * switches. Use it to shed load. */
CO_API int co_rate_tryacquire(co_rate *rate, int count);

/** Changes the rate and the burst, for present waiters too. Those are served even if they asked for
 * more than the new burst. Returns 0 or -EINVAL, and never switches. */
CO_API int co_rate_set(co_rate *rate, double per_second, int burst);

/** Frees a rate limiter that nobody waits for. NULL is ignored. */
CO_API void co_rate_free(co_rate *rate);

#endif
