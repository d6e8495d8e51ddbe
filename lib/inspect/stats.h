/* Counting tasks and reading the workers' counters. */
#pragma once

#include <cogo/stats.h>

/* Fills in the total, and the statistics of `count` workers from `first` on, in one pass over the
 * tasks. The caller keeps the runtime alive. */
void cogo_stats_collect(co_stats *total, co_stats *workers, int first, int count);
