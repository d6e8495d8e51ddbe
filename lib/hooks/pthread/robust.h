/* The robust mutexes that tasks hold. Each function is for the kernel thread that holds the mutex.
 */
#pragma once

#include "hooks/pthread/layouts.h"

/* NULL if the mutex is the thread's own. */
co_task *cogo_robust_owner(pthread_mutex_t *mutex);

/* Right after libc's outermost lock, and right before its last unlock. The task is pinned between
 * them. Without memory, the mutex counts as the thread's. */
void cogo_robust_own(co_task *self, pthread_mutex_t *mutex);
void cogo_robust_disown(co_task *self, pthread_mutex_t *mutex);
