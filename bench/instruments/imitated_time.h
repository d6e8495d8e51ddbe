/* Time as it would pass if each worker had a core. The instrumented workers run hundreds of times
 * slower than real ones, so the clock advances with their memory accesses instead, and every sleep
 * is stretched to match. */
#ifndef BENCH_IMITATED_TIME_H
#define BENCH_IMITATED_TIME_H

#include <stdint.h>

void imitated_time_start(int workers);

/* The caller has done this much work, side by side with the other workers that are awake. */
void imitated_time_spend(int64_t ns);

/* From now on, sleeps are stretched by as much as the clock has lagged since the last call. */
void imitated_time_calibrate(void);

#endif
