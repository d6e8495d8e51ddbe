/* Time, deadlines, limits and shields. */
#ifndef COGO_DEADLINE_H
#define COGO_DEADLINE_H

#include <cogo/base.h>

/** A moment on CLOCK_MONOTONIC, in nanoseconds. A call whose deadline has passed, a zeroed one
 * included, tries once and then gives -ETIMEDOUT. */
typedef struct {
    int64_t ns;
} co_deadline;

#ifdef __cplusplus
#define CO_FOREVER (co_deadline{INT64_MAX})
#define CO_NOWAIT (co_deadline{0})
#else
/** The deadline that never passes. */
#define CO_FOREVER ((co_deadline){INT64_MAX})
/** The deadline that has always passed. */
#define CO_NOWAIT ((co_deadline){0})
#endif

/** Microseconds as nanoseconds. */
#define CO_US(n) ((int64_t)((n)*INT64_C(1000)))
/** Milliseconds as nanoseconds. */
#define CO_MS(n) ((int64_t)((n)*INT64_C(1000000)))
/** Seconds as nanoseconds. */
#define CO_SEC(n) ((int64_t)((n)*INT64_C(1000000000)))

/** The time on CLOCK_MONOTONIC, in nanoseconds. */
CO_API int64_t co_now(void);

/** The deadline `ns` nanoseconds from now. It saturates at CO_FOREVER. */
CO_API co_deadline co_after(int64_t ns);

/** Waits for at least `ns` nanoseconds. Returns 0, -ECANCELED, or -ETIMEDOUT if the caller's limit
 * comes first. */
CO_API int co_sleep(int64_t ns);

/** As co_sleep, up to a moment. */
CO_API int co_sleep_until(co_deadline deadline);

/** Bounds all of the caller's waits, hooked calls included, by `limit`. A limit only tightens.
 * It breaks the connection on which a library waits: see co_interrupt_mode.
 * Returns the limit that held before, as co_limit_get gives it, for co_limit_end. */
CO_API co_deadline co_limit_begin(co_deadline limit);

/** Ends a limit. `outer` is what the matching co_limit_begin returned. */
CO_API void co_limit_end(co_deadline outer);

/** The limit that bounds the caller's waits now. It is CO_FOREVER if there is none, or if a shield
 * masks it. Use it to tell another service how much time is left. */
CO_API co_deadline co_limit_get(void);

/** As co_checkpoint, but also gives -ETIMEDOUT once the caller's limit has passed. Under a limit it
 * reads the clock each time. */
CO_API int co_limit_checkpoint(void);

/** Masks cancellation and the limits begun so far, so that clean-up can wait. A limit begun inside
 * the shield applies, which bounds the clean-up. Shields nest. Only a forced cancellation goes
 * through them: see co_force_cancel. */
CO_API void co_shield_begin(void);

/** Ends the innermost shield. */
CO_API void co_shield_end(void);

#endif
