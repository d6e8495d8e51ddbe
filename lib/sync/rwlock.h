/* The read-write lock's word: two flags, RWLOCK_WRITER, and above that the number of readers or,
 * for dumps, the record of the writer. */
#pragma once

#include "sched/task.h"

enum { RWLOCK_WRITER = 4, RWLOCK_READER = 8 };

/* The record may belong to another task by now, or to a thread that has ended. */
static inline const co_task *rwlock_writer(uint64_t word)
{
    return word & RWLOCK_WRITER ? (const co_task *)(uintptr_t)(word / RWLOCK_READER) : NULL;
}
