#include "base/memory.h"

#include "base/sanitizer.h"
#include "base/sys.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

THREAD_LOCAL int cogo_allocation_depth;
static THREAD_LOCAL bool abandoning;

/* An allocator registers its fork handlers at its first call. If that comes before the runtime
 * registers its own, a fork takes the runtime's locks first, whose holders may be allocating. */
__attribute__((constructor(101))) static void start_allocator(void)
{
    void *volatile block = malloc(1);
    free(block);
}

void cogo_abandon_freed_memory(bool abandon)
{
    abandoning = abandon;
}

/* To ThreadSanitizer each of these calls is a write, and the runtime passes its memory between
 * tasks by means that it cannot see. */
static int enter_libc(void)
{
    cogo_allocation_depth++;
    sanitizer_hide_begin();
    return errno;
}

static void leave_libc(int saved)
{
    sanitizer_hide_end();
    cogo_allocation_depth--;
    errno = saved;
}

void *cogo_alloc(size_t size)
{
    int saved = enter_libc();
    void *block = chaos_shortage() ? NULL : malloc(size);
    leave_libc(saved);
    return block;
}

void *cogo_realloc(void *block, size_t size)
{
    int saved = enter_libc();
    block = chaos_shortage() ? NULL : realloc(block, size);
    leave_libc(saved);
    return block;
}

void *cogo_alloc_aligned(size_t size)
{
    int saved = enter_libc();
    void *block = chaos_shortage() ? NULL : aligned_alloc(64, (size + 63) & ~(size_t)63);
    if (block)
        memset(block, 0, size);
    leave_libc(saved);
    return block;
}

void *cogo_alloc_at_multiple(size_t alignment, size_t size)
{
    int saved = enter_libc();
    void *block;
    if (chaos_shortage() || posix_memalign(&block, alignment, size))
        block = NULL;
    leave_libc(saved);
    return block;
}

void cogo_free(void *block)
{
    if (unlikely(abandoning))
        return;
    int saved = enter_libc();
    free(block);
    leave_libc(saved);
}

void cogo_discard(void *start, size_t size)
{
    uintptr_t page = getauxval(AT_PAGESZ);
    uintptr_t first = ((uintptr_t)start + page - 1) & -page;
    uintptr_t end = ((uintptr_t)start + size) & -page;
    if (first < end)
        sys(SYS_madvise, first, end - first, MADV_DONTNEED);
}

void cogo_move(void *to, const void *from, size_t size)
{
    sanitizer_hide_begin();
    memmove(to, from, size);
    sanitizer_hide_end();
}

/* Valgrind hands out low addresses first. An integer that is passed as a task's argument would be
 * mistaken for an address in a shared stack. */
static void *preferred_address(size_t size)
{
    static _Atomic uint64_t offset;
    const uint64_t high = UINT64_C(32) << 30;
    if (!cogo_under_valgrind())
        return NULL;
    /* It refuses an address that is not on a page boundary. No page is larger than this. */
    const uint64_t page = 64 << 10;
    size = (size + page - 1) / page * page;
    uint64_t taken = atomic_fetch_add_explicit(&offset, size, memory_order_relaxed);
    return (void *)(uintptr_t)(high + taken % (high / 2));
}

/* Mappings go through libc, where sanitizers see them. */
static void *map(size_t size, int flags)
{
    if (chaos_shortage())
        return NULL;
    int saved = enter_libc();
    void *start = mmap(preferred_address(size), size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    leave_libc(saved);
    if (start == MAP_FAILED)
        return NULL;
    sys(SYS_madvise, start, size, MADV_NOHUGEPAGE);
    return start;
}

void *cogo_map_stacks(size_t size)
{
    return map(size, MAP_NORESERVE | MAP_STACK);
}

void *cogo_map_data(size_t size)
{
    return map(size, 0);
}

void cogo_unmap(void *start, size_t size)
{
    int saved = enter_libc();
    /* Splitting a mapping fails at the limit on their number; the pages can still go back. */
    if (munmap(start, size))
        sys(SYS_madvise, start, size, MADV_DONTNEED);
    leave_libc(saved);
}

struct apart {
    size_t mapped; /* 0 if it is from malloc */
    max_align_t block[];
};

void *cogo_alloc_apart(size_t size)
{
    size += sizeof(struct apart);
    struct apart *apart = cogo_map_data(size);
    size_t mapped = apart ? size : 0;
    if (!apart && !(apart = cogo_alloc(size)))
        return NULL;
    apart->mapped = mapped;
    return apart->block;
}

void cogo_free_apart(void *block)
{
    struct apart *apart = block ? container_of(block, struct apart, block) : NULL;
    if (apart && apart->mapped)
        cogo_unmap(apart, apart->mapped);
    else
        cogo_free(apart);
}
