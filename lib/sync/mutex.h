/* The mutex's word: four flags, and above them the record of whoever locked it, for dumps. The top
 * byte is the fork epoch in which MUTEX_WOKEN was set, or else is for mutex_bias.h. */
#pragma once

#include "sched/task.h"

#include <cogo/mutex.h>

enum {
    MUTEX_LOCKED = 2,
    MUTEX_QUEUED = 4, /* there are waiters */
    MUTEX_WOKEN = 8,  /* one is on its way to try again, so an unlock need not wake another */
    MUTEX_FLAG_BITS = 4,
    MUTEX_EPOCH_SHIFT = 56,
};

#define MUTEX_EPOCH (UINT64_MAX << MUTEX_EPOCH_SHIFT)

/* A glance. The record may belong to another task by now, or to a thread that has ended. */
static inline const co_task *mutex_holder(const co_mutex *mutex)
{
    uint64_t state = load_relaxed((const _Atomic uint64_t *)&mutex->word);
    return (const co_task *)((state & ~MUTEX_EPOCH) >> MUTEX_FLAG_BITS);
}

/* As co_mutex_unlock, for a caller that has already called task_loses_lock. */
void cogo_mutex_unlock_uncounted(co_mutex *mutex);
