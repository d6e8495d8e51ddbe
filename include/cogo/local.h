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

/** A key for inherited values, such as a request's id. A new task starts with the values that its
 * spawner has at that moment, however it is spawned. The key must outlive them:
 *
 *     static co_inherited request = {free};
 */
typedef struct co_inherited {
    /** Optional. Called once for each value that was set, when the last task or thread that had it
     * ends or sets another, and before a join or a scope sees that end. It may wait.
     *
     * As a task ends, its inherited values outlast its co_local ones. They then go newest first,
     * while the task still has the thread or the identity that it was spawned with. */
    void (*destructor)(void *value);
    uint64_t reserved[2]; /**< must be zero */
} co_inherited;

/** The caller's value, or NULL. It lasts at least until the caller sets another or ends. Other
 * tasks may be using it at the same time. */
CO_API void *co_inherited_get(const co_inherited *key);

/** Sets the value of the caller and of the tasks that it spawns from now on; NULL removes it. Those
 * spawned before keep the old one. Returns 0, -ENOMEM or -EINVAL. After an error nothing has
 * changed, and the value is still the caller's to destroy. */
CO_API int co_inherited_set(const co_inherited *key, void *value);

#endif
