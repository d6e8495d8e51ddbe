#include "base/memory.h"

#include "base/sys.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void *cogo_alloc(size_t size)
{
    int saved = errno;
    void *block = malloc(size);
    errno = saved;
    return block;
}

void *cogo_realloc(void *block, size_t size)
{
    int saved = errno;
    block = realloc(block, size);
    errno = saved;
    return block;
}

void *cogo_alloc_aligned(size_t size)
{
    int saved = errno;
    void *block = aligned_alloc(64, (size + 63) & ~(size_t)63);
    errno = saved;
    return block ? memset(block, 0, size) : NULL;
}

void cogo_free(void *block)
{
    int saved = errno;
    free(block);
    errno = saved;
}

/* Mappings go through libc, where sanitizers see them. */
void *cogo_map_stacks(size_t size)
{
    int saved = errno;
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    errno = saved;
    if (start == MAP_FAILED)
        return NULL;
    sys(SYS_madvise, start, size, MADV_NOHUGEPAGE);
    return start;
}

void cogo_unmap(void *start, size_t size)
{
    int saved = errno;
    /* Splitting a mapping fails at the limit on their number; the pages can still go back. */
    if (munmap(start, size))
        sys(SYS_madvise, start, size, MADV_DONTNEED);
    errno = saved;
}
