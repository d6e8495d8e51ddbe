/* What the hooks note in a pthread mutex about the task that holds it. Dumps read it too. */
#pragma once

#include "arch/compiler.h"

#include <pthread.h>

enum { WORKER_BITS = 16 };

/* Written by the holder, and all zero for one that is no task. */
struct __attribute__((may_alias)) note {
    _Atomic uint64_t owner; /* a task's id, or LENT plus the id of a thread that has lent it */
    _Atomic uint64_t place; /* the task's address, which may be stale, and its worker's index */
};

#define LENT (UINT64_C(1) << 63)

_Static_assert(sizeof(struct note) == sizeof(__pthread_list_t), "a note replaces the list");

static inline struct note *note_of(pthread_mutex_t *mutex)
{
    return (struct note *)&mutex->__data.__list;
}
