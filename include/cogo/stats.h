/* Counters of what the runtime has done. */
#ifndef COGO_STATS_H
#define COGO_STATS_H

#include <cogo/base.h>

/** For co_stats_read: the sum over all workers and spares. */
#define CO_ALL_WORKERS (-1)

/** Counts since the runtime started. */
typedef struct co_stats {
    uint64_t spawns;   /**< tasks spawned; only the total has those of plain threads */
    uint64_t finishes; /**< tasks that ended */
    uint64_t steals;   /**< tasks taken from another worker */
    uint64_t hogs;     /**< times that a task held up its worker for several milliseconds */
    uint64_t timers;   /**< deadlines pending now */
    uint64_t reserved[59];
} co_stats;

/** Reads the counters of one worker, or CO_ALL_WORKERS. Returns 0, -EINVAL, or -ESRCH if there is
 * no such worker or the runtime is not running. */
CO_API int co_stats_read(int worker, co_stats *stats);

#endif
