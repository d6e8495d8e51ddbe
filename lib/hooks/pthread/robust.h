/* The robust mutexes that tasks hold. Each function is for the kernel thread that holds the mutex.
 */
#pragma once

#include "hooks/pthread/layouts.h"

/* No task has this id. */
#define ENDED_OWNER ((uint64_t)INT64_MAX)

/* The id of the task that holds the mutex, ENDED_OWNER if that has ended and could not release it,
 * or 0 if the mutex is the thread's own. */
uint64_t cogo_robust_owner(pthread_mutex_t *mutex);

/* Right after libc's outermost lock, and right before its last unlock. The task is pinned between
 * them. Without memory, the mutex counts as the thread's. */
void cogo_robust_own(co_task *self, pthread_mutex_t *mutex);
void cogo_robust_disown(co_task *self, pthread_mutex_t *mutex);
