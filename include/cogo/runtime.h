/* Starting, configuring and stopping the runtime. */
#ifndef COGO_RUNTIME_H
#define COGO_RUNTIME_H

#include <cogo/deadline.h>

/** For co_config.spares: never start a spare thread. */
#define CO_NO_SPARES (-1)

/** For co_config.thread_identity: whose thread-local data a task has in a hooked call. */
typedef enum co_thread_identity {
    CO_IDENTITY_DEFAULT, /**< CO_IDENTITY_TASK, unless spares are turned off */
    CO_IDENTITY_TASK,    /**< its own, which goes with it to any worker */
    CO_IDENTITY_WORKER   /**< its worker's, so that it stays on that worker meanwhile */
} co_thread_identity;

/** For co_config.on_thread_start and on_thread_end. */
typedef void (*co_thread_fn)(void *thread_context);

/** Settings for co_start. A zero field takes its environment variable, or else its default. */
typedef struct co_config {
    int workers;              /**< COGO_WORKERS; by default one per usable core */
    int spares;               /**< COGO_SPARES: most threads standing in for stuck workers */
    size_t stack_size;        /**< COGO_STACK_SIZE: of a private stack; 256 KiB */
    size_t shared_stack_size; /**< COGO_SHARED_STACK_SIZE: of a worker's shared stack; 1 MiB */
    bool bind_workers;        /**< COGO_BIND_WORKERS: bind each worker to one core */
    bool report_hogs;         /**< COGO_REPORT_HOGS: name each task that holds up its worker */
    bool report_stacks;       /**< COGO_REPORT_STACKS: measure stack use, and print it at exit */
    bool abort_on_deadlock;   /**< COGO_ABORT_ON_DEADLOCK: dump and abort if nothing can wake */
    int dump_signal;  /**< COGO_DUMP_SIGNAL: the signal that prints a dump; by default none */
    int pool_threads; /**< COGO_POOL_THREADS: most threads at work in the blocking pool; no cap */
    uint64_t reserved[7]; /**< must be zero */
    /** Called on each worker, spare and thread of the blocking pool before it runs anything else of
     * the program's. It is a plain thread then, and must not start or stop the runtime. */
    co_thread_fn on_thread_start;
    /** The same as such a thread ends, before its thread-local destructors. */
    co_thread_fn on_thread_end;
    void *thread_context; /**< passed to those two */
    int thread_identity;  /**< COGO_THREAD_IDENTITY, `task` or `worker`: a co_thread_identity */
} co_config;

/** Starts the runtime; NULL means all defaults. The call is optional, as the first spawn makes it.
 * Returns 0, -EALREADY if it runs, -ESHUTDOWN while it stops, -EINVAL for a bad setting (named on
 * standard error), or -ENOMEM, -EAGAIN or -EMFILE when a resource is short. */
CO_API int co_start(const co_config *config);

/** Cancels all tasks, waits for them, and frees the runtime, which may then start again. Returns 0,
 * or -EDEADLK in a task. After -ETIMEDOUT the runtime is still stopping: spawns give -ESHUTDOWN,
 * and co_stop may be called again.
 *
 * The stop cancels the children of every scope. It does not cancel a scope that a plain thread owns
 * or that was begun inside a shield, so such a scope gives 0 if all its children return 0. No child
 * wins a race during the stop. */
CO_API int co_stop(co_deadline deadline);

/** As co_stop, but cancels the tasks by force, as co_force_cancel does. It may follow a co_stop
 * that has timed out. */
CO_API int co_force_stop(co_deadline deadline);

/** Waits until no task is left, and cancels none. Tasks may still be spawned meanwhile. A pool's
 * task does not count while it waits for resources to expire. Returns 0, -ETIMEDOUT, or -EDEADLK in
 * a task. A shutdown in stages is:
 *
 *     co_drain(co_after(CO_SEC(20)));
 *     if (co_stop(co_after(CO_SEC(5))))
 *         co_force_stop(co_after(CO_SEC(5)));
 */
CO_API int co_drain(co_deadline deadline);

/** The number of workers, not counting spares, or 0 if the runtime is not running. */
CO_API int co_worker_count(void);

/** Changes the number of workers, which from then on no longer follows the CPU quota. A worker
 * beyond a lowered count ends its present turn, and then runs only the tasks pinned to it. Returns
 * 0, -EINVAL unless `count` is from 1 to 4096, -ESHUTDOWN if the runtime is not running, -ENOTSUP
 * in a simulation, or -ENOMEM, -EAGAIN or -EMFILE, which leave the number as it was and keep no
 * descriptor. */
CO_API int co_worker_count_set(int count);

/** The caller's worker, from 0, or -1 on a plain thread. Spares number from co_worker_count(). */
CO_API int co_worker_index(void);

#endif
