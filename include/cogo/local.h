/* Task-local values. Unlike __thread data they follow a task from worker to worker. */
#ifndef COGO_LOCAL_H
#define COGO_LOCAL_H

#include <cogo/base.h>

/** A key, known by its address, under which each task and each plain thread has a value of its own,
 * at first NULL. It must outlive those values, as a static one does:
 *
 *     static co_local session = {free};
 */
typedef struct co_local {
    /** Optional. Called for a value other than NULL as its task or thread ends, newest first, and
     * before a join or a scope sees the end. It may wait, and get and set values. None runs
     * when the process exits. */
    void (*destructor)(void *value);
} co_local;

/** The caller's value. */
CO_API void *co_local_get(const co_local *key);

/** Sets the caller's value, without destroying the old one. New tasks do not inherit it. Returns 0,
 * -ENOMEM or -EINVAL. */
CO_API int co_local_set(const co_local *key, void *value);

#endif
