/* Which code is malloc's. A task that shares its thread identity must not be switched out there, as
 * the next task would corrupt the allocator's per-thread cache.
 *
 * libc's own allocator reaches no hook. One in a shared library is known by its addresses. One that
 * is linked into the program cannot be told from the rest of it, so a probe allocates some memory
 * at the start, and notes the places from which that waits for a mutex. */
#pragma once

#include "hooks/hook.h"

bool cogo_is_allocator_code(const void *address);
/* Whether the address lies in a program that has its allocator linked in. */
bool cogo_may_be_allocator_code(const void *address);
/* Whether the probe saw such an allocator use mutexes, rather than locks of its own making. */
bool cogo_allocator_uses_mutexes(void);

extern HIDDEN THREAD_LOCAL bool cogo_probing_allocator;

/* For the mutex hooks, while the caller is probing. A try that fails leads an allocator on to the
 * place where it waits. */
bool cogo_probe_refuses_try(void);
void cogo_probe_note_lock(const void *caller);
