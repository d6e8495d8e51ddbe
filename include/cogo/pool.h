/* Pools of resources that are costly to make, such as connections to a database.
 *
 *     void *connection;
 *     int error = co_pool_acquire(pool, &connection, CO_FOREVER);
 *     if (error)
 *         return error;
 *     error = query(connection);
 *     if (error)
 *         co_pool_discard(pool, connection);
 *     else
 *         co_pool_release(pool, connection);
 */
#ifndef COGO_POOL_H
#define COGO_POOL_H

#include <cogo/deadline.h>

/** Any task or thread may use a pool. */
typedef struct co_pool co_pool;

/** For co_pool_config.max_waiters: refuse at once when every resource is in use. */
#define CO_NO_WAITERS (-1)

/** How a pool makes and keeps its resources. Zero means the default. The callbacks may wait, and
 * several may run at once. */
typedef struct co_pool_config {
    /** Makes a resource, and returns 0 or an error for co_pool_acquire to give. It runs in the
     * acquirer, with the acquirer's deadline as a limit. */
    int (*create)(void *context, void **resource);
    /** Optional. Runs inside a shield, in whichever task or thread drops the resource. */
    void (*destroy)(void *context, void *resource);
    /** Optional. Says whether a resource is fit to be used again; one that is not is destroyed. It
     * runs as `create` does. */
    bool (*check)(void *context, void *resource);
    void *context;
    int max_resources; /**< the cap, which counts those being made or destroyed; at least 1 */
    int max_waiters;   /**< most acquirers that wait for a resource; by default any number */
    int64_t
        idle_timeout;    /**< nanoseconds until an unused resource is destroyed; by default never */
    int64_t check_after; /**< a resource unused for fewer nanoseconds than this is not checked */
    uint64_t reserved[6]; /**< must be zero */
} co_pool_config;

/** Makes an empty pool. The configuration is copied, and a few words are set aside for each
 * resource up to the cap, so that a release never needs memory. Returns 0, -EINVAL or -ENOMEM.
 *
 * A pool with an idle timeout destroys unused resources in a task of its own. co_drain does not
 * wait for them to expire. A release starts that task, and the runtime with it, except after a
 * co_stop. Without the task, what has expired is destroyed when an acquire or a close finds it.
 * A child of fork starts a task of its own, and can free the pool if no resource was in use. */
CO_API int co_pool_new(co_pool **pool, const co_pool_config *config);

/** Takes the resource that was released last, or else makes one, or at the cap waits for one.
 * Waiters are served in order. Returns 0; -EBUSY if too many wait already; -EPIPE if the pool is
 * closed; -ETIMEDOUT, -ECANCELED, -ENOMEM or -EINVAL; or an error of `create`.
 *
 * For each resource that is being discarded or has expired, one more acquirer than `max_waiters`
 * may wait, as that place is about to come free. */
CO_API int co_pool_acquire(co_pool *pool, void **resource, co_deadline deadline);

/** Gives a resource back for others to use. It cannot fail, and works when the caller is cancelled.
 * It switches only if the pool is closed, as it then destroys the resource. */
CO_API void co_pool_release(co_pool *pool, void *resource);

/** Destroys an acquired resource that is broken, and makes room for a new one. */
CO_API void co_pool_discard(co_pool *pool, void *resource);

/** Makes waiting and later acquires fail, and destroys the unused resources. The others are
 * destroyed as they come back. NULL and a closed pool are ignored. */
CO_API void co_pool_close(co_pool *pool);

/** Closes a pool, waits until every resource has come back, whatever cancellation and limits say,
 * and frees it. No acquire may begin from then on. NULL is ignored. */
CO_API void co_pool_free(co_pool *pool);

/** What a pool holds and has done. */
typedef struct co_pool_stats {
    /* Now. */
    uint64_t idle;
    uint64_t in_use; /**< with those being made, checked or destroyed */
    uint64_t waiters;

    /* Since the pool was made. */
    uint64_t created;
    uint64_t destroyed;
    uint64_t waits;    /**< acquires that had to wait */
    uint64_t refusals; /**< acquires that gave -EBUSY */
    uint64_t reserved[9];
} co_pool_stats;

/** Reads the statistics, all at one moment. Returns 0 or -EINVAL, and never switches. */
CO_API int co_pool_stats_read(co_pool *pool, co_pool_stats *stats);

#endif
