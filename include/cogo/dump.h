/* Reports on the tasks of a running program.
 *
 * Each is put together on another thread while the caller is parked, whatever cancellation and
 * limits say. It then goes to `stream`, which is flushed, or for NULL to standard error. */
#ifndef COGO_DUMP_H
#define COGO_DUMP_H

#include <cogo/base.h>

#include <stdio.h>

/** For co_dump: list every task of a group, and not only the first few. */
#define CO_DUMP_EVERY_TASK 1U

/** Describes every task: its name, its state, what it waits for and for how long, its backtrace,
 * and where it was spawned. Tasks at the same place are grouped, and cycles of locks and joins are
 * named. No task is stopped meanwhile. `flags` is 0 or CO_DUMP_EVERY_TASK. Returns 0, -EINVAL,
 * -ESRCH if the runtime is not running, -ENOMEM, -EAGAIN, or the error of the write. */
CO_API int co_dump(FILE *stream, unsigned flags);

/** Reports the most stack that the tasks of each function have used, and suggests a size. Returns
 * 0, -ENODATA unless co_config.report_stacks has been on, -ENOMEM, -EAGAIN, or the error of the
 * write. */
CO_API int co_stack_report(FILE *stream);

#endif
