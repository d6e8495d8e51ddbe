/* The mutex's word: four flags, and above them the record of whoever locked it, for dumps. */
#pragma once

#include "sched/task.h"

#include <cogo/mutex.h>

enum {
    MUTEX_LOCKED = 2,
    MUTEX_QUEUED = 4, /* there are waiters */
    MUTEX_WOKEN = 8,  /* one is on its way to try again, so an unlock need not wake another */
    MUTEX_FLAG_BITS = 4,
};

/* A glance. The record may belong to another task by now, or to a thread that has ended. */
static inline const co_task *mutex_holder(const co_mutex *mutex)
{
    return (const co_task *)(load_relaxed((const _Atomic uint64_t *)&mutex->word) >>
                             MUTEX_FLAG_BITS);
}
