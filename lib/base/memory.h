/* Allocation that leaves errno alone. All return NULL on failure. */
#pragma once

#include "arch/compiler.h"

/* Released with cogo_free. */
void *cogo_alloc(size_t size);
void *cogo_realloc(void *block, size_t size);
/* Zeroed, and aligned to a cache line. */
void *cogo_alloc_aligned(size_t size);
/* `alignment` is a power of two, and at least the size of a pointer. */
void *cogo_alloc_at_multiple(size_t alignment, size_t size);
void cogo_free(void *block);

/* For whatever grows in a park or a wake-up. An allocator that is linked into the program may wait
 * and wake through the hooks, and must not be called back from there. So each block is a mapping,
 * and comes from malloc only if the process can have no more of those. */
void *cogo_alloc_apart(size_t size);
void cogo_free_apart(void *block);

/* Gives the whole pages in part of a block back to the system. Their contents are lost. */
void cogo_discard(void *start, size_t size);

/* Above 0 inside these functions, where the hooks must not switch tasks. */
extern HIDDEN THREAD_LOCAL int cogo_allocation_depth;

/* While this is on, cogo_free frees nothing for the calling thread. It is for a fork handler in the
 * child, where the allocator's own handler may not have unlocked it yet. */
void cogo_abandon_freed_memory(bool abandon);

/* memmove, for memory that the runtime passes between tasks: see base/sanitizer.h. */
void cogo_move(void *to, const void *from, size_t size);

/* Address space for stacks: not reserved, and never backed by huge pages. */
void *cogo_map_stacks(size_t size);
/* The kernel never merges this with a mapping of stacks, of which gdb's gcore saves nothing beyond
 * the first guard. */
void *cogo_map_data(size_t size);
void cogo_unmap(void *start, size_t size);
