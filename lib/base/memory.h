/* Allocation that leaves errno alone. All return NULL on failure. */
#pragma once

#include <stddef.h>

/* Released with cogo_free. */
void *cogo_alloc(size_t size);
void *cogo_realloc(void *block, size_t size);
/* Zeroed, and aligned to a cache line. */
void *cogo_alloc_aligned(size_t size);
void cogo_free(void *block);

/* memmove, for memory that the runtime passes between tasks: see base/sanitizer.h. */
void cogo_move(void *to, const void *from, size_t size);

/* Address space for stacks: not reserved, and never backed by huge pages. */
void *cogo_map_stacks(size_t size);
void cogo_unmap(void *start, size_t size);
