/* What conditions need of mutexes. */
#pragma once

#include "hooks/pthread/layouts.h"
#include "hooks/pthread/lot.h"

/* The kernel or another process knows the owner of such a mutex by its thread id. So libc is called
 * on the worker's home identity, and the owner is pinned. */
static inline bool belongs_to_kernel_thread(const pthread_mutex_t *mutex)
{
    return kind_of(mutex) & (KIND_INHERITS_PRIORITY | KIND_PROTECTS_PRIORITY | KIND_SHARED);
}

#define IN_LIBC(mutex, call) \
    (unlikely(belongs_to_kernel_thread(mutex)) ? ON_HOME_IDENTITY(call) : (call))

/* For a task that has switched already, and so is in no allocator. */
int cogo_mutex_relock(co_task *self, pthread_mutex_t *mutex);

/* An unlock in two steps. The first returns 0 or EPERM, and may unpin `self`, which is NULL outside
 * a task. The second never switches, and may be called in a wait that has begun. */
int cogo_mutex_disown(co_task *self, pthread_mutex_t *mutex);
int cogo_mutex_release(pthread_mutex_t *mutex);
/* Both, with no switch between them, or libc would take the thread's next task for the owner. */
int cogo_mutex_unlock(co_task *self, pthread_mutex_t *mutex);

/* Around a wait in libc, which unlocks the mutex and locks it again where no hook sees it. Its
 * time must be valid. The second takes the results of the first and of the wait. */
bool cogo_mutex_lend(pthread_mutex_t *mutex);
void cogo_mutex_take_back(pthread_mutex_t *mutex, bool owned, int result);
