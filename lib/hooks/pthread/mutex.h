/* What conditions need of mutexes. */
#pragma once

#include "hooks/pthread/lot.h"

/* For a task that has switched already, and so is in no allocator. */
int cogo_mutex_relock(co_task *self, pthread_mutex_t *mutex);

/* An unlock in two steps. The first returns 0 or EPERM, and may unpin `self`, which is NULL outside
 * a task. The second never switches, and may be called in a wait that has begun. */
int cogo_mutex_disown(co_task *self, pthread_mutex_t *mutex);
int cogo_mutex_release(pthread_mutex_t *mutex);

/* Around a wait in libc, which unlocks the mutex and locks it again where no hook sees it. The
 * second takes the result of the first. */
bool cogo_mutex_lend(pthread_mutex_t *mutex);
void cogo_mutex_take_back(pthread_mutex_t *mutex, bool owned);
