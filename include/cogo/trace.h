/* Following what the scheduler does: a timeline for Perfetto, and callbacks. */
#ifndef COGO_TRACE_H
#define COGO_TRACE_H

#include <cogo/stats.h>
#include <cogo/task.h>

/** Starts to write a timeline to a file, as COGO_TRACE does, and starts the runtime if need be. It
 * ends at `limit` bytes (0: 64 MiB; else 4 KiB to 64 GiB), at co_trace_stop or co_stop, or at exit.
 * If another process is tracing to `path`, a dot and this one's id are added to the name.
 * Returns 0, -EINVAL, -EALREADY, -ENOMEM, an error of co_start, or one of opening the file. */
CO_API int co_trace_start(const char *path, size_t limit);

/** Completes the file. Returns 0, -ESRCH if no trace is on, -ENOMEM, -EAGAIN, or the error of a
 * write. */
CO_API int co_trace_stop(void);

/** Callbacks, any of which may be NULL. A task gets `spawn`, then `resume` and `suspend` in turns,
 * and `exit` in place of the last `suspend`. Those of one task never overlap, and each turn's two
 * run on one thread. They may use the task's stack, and must not call anything of cogo's that
 * waits or spawns; hooked calls block the thread. The handle is borrowed. */
typedef struct co_observer {
    void (*spawn)(co_task *task, void *context);  /**< in the spawner, which co_self gives */
    void (*resume)(co_task *task, void *context); /**< before it runs, the first time too */
    void (*suspend)(co_task *task, co_wait_reason reason, void *context);
    void (*exit)(co_task *task, void *context); /**< before a join of it returns */
    void *context;
    uint64_t reserved[4]; /**< must be zero */
} co_observer;

/** Sets the callbacks, or for NULL removes them. Set before the first spawn, they see everything;
 * later, they take effect within a few switches. The struct is not copied, and must last until the
 * runtime has stopped. Returns 0 or -EINVAL. */
CO_API int co_observe(const co_observer *observer);

#endif
