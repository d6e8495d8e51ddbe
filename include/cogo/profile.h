/* Who uses the processor: time for each task, and a sampling profile. Both are off until they are
 * asked for, and cost nothing meanwhile. */
#ifndef COGO_PROFILE_H
#define COGO_PROFILE_H

#include <cogo/task.h>

/** Turns the counting of each task's processor time on or off, as COGO_CPU_TIME does. It takes
 * effect at each task's next turn. While it is on, a turn costs two system calls. */
CO_API void co_cpu_time_enable(bool enabled);

/** The nanoseconds of processor time, in the program and in the kernel, that a task has used while
 * they were counted. The task may be running, or have ended. What other threads did for it, as in
 * co_blocking_call, is left out. Returns 0 for NULL, and never switches. */
CO_API int64_t co_task_cpu_time(const co_task *task);

/** Starts a profile, as COGO_PROFILE does, and starts the runtime if need be. Each worker is
 * sampled `per_second` times for each second of processor time that it uses (0: 99; at most 1,000).
 * The profile is written to `path` at co_profile_stop or co_stop, or at exit. It has one line for
 * each stack that was seen, with the task's name as the outermost frame: the "folded" format of
 * flame-graph tools. If another process is writing to `path`, a dot and this one's id are added to
 * the name.
 *
 * Returns 0, -EINVAL, -EALREADY, -ENOMEM, -EAGAIN, an error of co_start or of opening the file, or
 * -EBUSY if the program handles SIGPROF or had it blocked when the runtime started. */
CO_API int co_profile_start(const char *path, int per_second);

/** Writes the profile. Returns 0, -ESRCH if none is on, -ENOMEM, -EAGAIN, or the error of a write.
 */
CO_API int co_profile_stop(void);

#endif
