/* What the runtime has done and what it holds, as a struct and as Prometheus text. */
#ifndef COGO_STATS_H
#define COGO_STATS_H

#include <cogo/base.h>

#include <stdio.h>

/** For co_stats_read: the sum over all workers and spares. */
#define CO_ALL_WORKERS (-1)

/** What a task can wait for. */
typedef enum co_wait_reason {
    CO_WAIT_NONE = -1, /**< nothing: it has yielded */
    CO_WAIT_OTHER,
    CO_WAIT_SLEEP,
    CO_WAIT_JOIN,
    CO_WAIT_SEND,
    CO_WAIT_RECEIVE,
    CO_WAIT_SELECT,
    CO_WAIT_GROUP,
    CO_WAIT_MUTEX,
    CO_WAIT_RWLOCK,
    CO_WAIT_CONDITION,
    CO_WAIT_SEMAPHORE,
    CO_WAIT_ONCE,
    CO_WAIT_SCOPE,
    CO_WAIT_TIMER,
    CO_WAIT_READABLE,
    CO_WAIT_WRITABLE,
    CO_WAIT_POLL,
    CO_WAIT_BLOCKING_CALL,
    CO_WAIT_SIGNAL,
    CO_WAIT_CHILD,
    CO_WAIT_PTHREAD,     /**< a hooked pthread call */
    CO_WAIT_REASONS = 32 /**< the length of co_stats.waiting_for */
} co_wait_reason;

/** The reason's label in metrics and traces, such as "receive". NULL if there is no such reason. */
CO_API const char *co_wait_reason_name(int reason);

/** A task counts for the worker on which it last ran. Only the total has the tasks that have no
 * worker yet, what plain threads did, and the fields marked "total". */
typedef struct co_stats {
    /* Since the runtime started. */
    uint64_t spawns;
    uint64_t finishes; /**< tasks that ended */
    uint64_t steals;   /**< tasks taken from another worker */
    uint64_t hogs;     /**< times that a task held up its worker, whose work was then rescued */
    uint64_t wakeups;  /**< waits of tasks that were ended */
    uint64_t sleeps;   /**< times that a worker found nothing to do */

    /* Now. */
    uint64_t tasks;                        /**< the sum of the next four */
    uint64_t starting;                     /**< spawned, and yet to run */
    uint64_t runnable;                     /**< have run before, and wait for a worker */
    uint64_t running;                      /**< on a worker */
    uint64_t waiting;                      /**< parked */
    uint64_t waiting_for[CO_WAIT_REASONS]; /**< `waiting`, by co_wait_reason */
    uint64_t unjoined;                     /**< have ended, but a handle is still held */
    uint64_t queued;                       /**< tasks in run queues */
    uint64_t timers;                       /**< deadlines pending */
    uint64_t stack_bytes;        /**< the sizes of the private stacks in use, touched or not */
    uint64_t saved_stack_bytes;  /**< memory that holds what was copied off shared stacks */
    uint64_t mapped_stack_bytes; /**< total: address space for stacks, with guards and free ones */
    uint64_t pool_threads;       /**< total: threads for blocking calls */
    uint64_t spare_threads;      /**< threads standing in for stuck workers */
    uint64_t stuck_workers;      /**< workers that a task is holding up */
    uint64_t identities;         /**< total: thread identities that exist, in use or free */

    /* Since the runtime started, and only in the total. */
    uint64_t identities_made;
    uint64_t identity_fallbacks; /**< times that a task was pinned as no identity could be had */
    uint64_t reserved[9];
} co_stats;

/** Reads the statistics of one worker, or CO_ALL_WORKERS. Nothing is stopped meanwhile, so the
 * fields need not agree exactly. It looks at every task, and never switches. Returns 0, -EINVAL,
 * or -ESRCH if there is no such worker or the runtime is not running. */
CO_API int co_stats_read(int worker, co_stats *stats);

/** Writes the statistics, in total and for each worker, in Prometheus's text format. A NULL stream
 * means standard error. Returns 0, -ESRCH, -ENOMEM, -EAGAIN, or the error of the write. */
CO_API int co_stats_print(FILE *stream);

#endif
