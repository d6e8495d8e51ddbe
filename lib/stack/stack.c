#include "stack/stack.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/spinlock.h"
#include "base/sys.h"
#include "stack/guard.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLAB_BYTES = 32 << 20 };

/* A slab with free stacks is on one of two circular lists, the most recently used first. */
struct pool {
    struct spinlock lock;
    size_t unreserved; /* free stacks less reservations */
    struct slab *warm; /* some of its free stacks hold memory */
    struct slab *cold;
};

static struct pool pools[STACK_CLASSES];
static _Atomic int64_t round_now;
_Atomic size_t cogo_stack_bytes_taken, cogo_stack_bytes_mapped;

static uint64_t all_stacks(const struct slab *slab)
{
    return UINT64_MAX >> (SLAB_STACKS - slab->count);
}

static void unlist(struct slab *slab)
{
    if (!slab->list)
        return;
    slab->previous->next = slab->next;
    slab->next->previous = slab->previous;
    if (*slab->list == slab)
        *slab->list = slab->next == slab ? NULL : slab->next;
    slab->list = NULL;
}

/* Puts a slab at the front of the list that fits it. */
static void relist(struct pool *pool, struct slab *slab)
{
    unlist(slab);
    if (!slab->free)
        return;
    slab->list = slab->free & slab->dirty ? &pool->warm : &pool->cold;
    struct slab *first = *slab->list;
    slab->next = first ? first : slab;
    slab->previous = first ? first->previous : slab;
    slab->previous->next = slab;
    slab->next->previous = slab;
    *slab->list = slab;
}

static void free_slab(struct slab *slab)
{
    size_t size = slab->count * slab->stride;
    atomic_fetch_sub_explicit(&cogo_stack_bytes_mapped, size, memory_order_relaxed);
    cogo_guards_close(slab);
    if (slab->base)
        cogo_unmap(slab->base, size);
    cogo_free(slab);
}

static struct slab *new_slab(unsigned size_class)
{
    struct slab *slab = cogo_alloc_aligned(sizeof *slab);
    if (!slab)
        return NULL;
    slab->size_class = (uint8_t)size_class;
    /* STACK_GUARD is a whole number of pages of any size. A smaller stack gets a larger guard. */
    size_t usable = stack_class_size(size_class);
    size_t page = (size_t)getpagesize();
    slab->stride = (usable > STACK_GUARD ? usable : STACK_GUARD) + STACK_GUARD;
    slab->guard_size = (uint32_t)(slab->stride - (usable > page ? usable : page));
    size_t count = SLAB_BYTES / slab->stride;
    slab->count = (uint8_t)(count > SLAB_STACKS ? SLAB_STACKS : count + !count);
    slab->free = all_stacks(slab);
    size_t size = slab->count * slab->stride;
    atomic_fetch_add_explicit(&cogo_stack_bytes_mapped, size, memory_order_relaxed);
    slab->base = cogo_map_stacks(size);
    if (slab->base && cogo_guards_open(slab))
        return slab;
    free_slab(slab);
    return NULL;
}

bool cogo_stack_reserve_more(struct stack_shelf *shelf, unsigned size_class)
{
    struct pool *pool = &pools[size_class];
    spin_lock(&pool->lock);
    if (!pool->unreserved) {
        spin_unlock(&pool->lock);
        struct slab *slab = new_slab(size_class);
        if (!slab)
            return false;
        spin_lock(&pool->lock);
        pool->unreserved += slab->count;
        relist(pool, slab);
    }
    shelf->reserved = pool->unreserved < SLAB_STACKS ? (int)pool->unreserved : SLAB_STACKS;
    pool->unreserved -= (size_t)shelf->reserved;
    spin_unlock(&pool->lock);
    return true;
}

void cogo_stack_return_reservations(struct stack_shelf *shelf, unsigned size_class, int keep)
{
    struct pool *pool = &pools[size_class];
    spin_lock(&pool->lock);
    pool->unreserved += (size_t)(shelf->reserved - keep);
    spin_unlock(&pool->lock);
    shelf->reserved = keep;
}

stack_id cogo_stack_take_from_pool(unsigned size_class)
{
    struct pool *pool = &pools[size_class];
    spin_lock(&pool->lock);
    struct slab *slab = pool->warm ? pool->warm : pool->cold;
    unsigned index = (unsigned)__builtin_ctzll(pool->warm ? slab->free & slab->dirty : slab->free);
    uint64_t bit = UINT64_C(1) << index;
    bool guarded = slab->guarded & bit;
    slab->free &= ~bit;
    slab->dirty |= bit;
    slab->guarded |= bit;
    relist(pool, slab);
    spin_unlock(&pool->lock);
    atomic_fetch_add_explicit(&cogo_stack_bytes_taken, stack_class_size(size_class),
                              memory_order_relaxed);
    if (!guarded && !cogo_guard_mark(slab, index))
        cogo_abort("the kernel has no memory for a stack's guard");
    return (stack_id)slab | index;
}

/* The oldest go, so that the warmest stay. */
void cogo_stack_spill(struct stack_shelf *shelf, int keep)
{
    int leaving = shelf->count - keep;
    struct pool *pool = &pools[stack_slab(shelf->stacks[0])->size_class];
    spin_lock(&pool->lock);
    for (int i = 0; i < leaving; i++) {
        struct slab *slab = stack_slab(shelf->stacks[i]);
        slab->free |= UINT64_C(1) << shelf->stacks[i] % SLAB_STACKS;
        slab->released_in = load_relaxed(&round_now);
        relist(pool, slab);
    }
    pool->unreserved += (size_t)leaving;
    spin_unlock(&pool->lock);
    cogo_move(shelf->stacks, shelf->stacks + leaving, (size_t)keep * sizeof shelf->stacks[0]);
    shelf->count = keep;
}

void cogo_stack_cache_flush(struct stack_cache *cache)
{
    for (unsigned size_class = 0; size_class < STACK_CLASSES; size_class++) {
        struct stack_shelf *shelf = &cache->shelves[size_class];
        if (shelf->count)
            cogo_stack_spill(shelf, 0);
        if (shelf->reserved)
            cogo_stack_return_reservations(shelf, size_class, 0);
    }
}

static void clean_free_stacks(struct slab *slab)
{
    uint64_t stale = slab->free & slab->dirty;
    slab->dirty &= ~stale;
    for (unsigned first = 0; first < slab->count; first++) {
        unsigned end = first;
        while (end < slab->count && stale >> end & 1)
            end++;
        if (end > first)
            sys(SYS_madvise, slab->base + first * slab->stride, (end - first) * slab->stride,
                MADV_DONTNEED);
        first = end;
    }
}

static bool is_unneeded(const struct pool *pool, const struct slab *slab)
{
    return slab->free == all_stacks(slab) && pool->unreserved >= slab->count &&
           !cogo_guards_are_held(slab);
}

/* Only unmapping a slab frees its page tables. Drops the lock meanwhile. */
static void unmap_slab(struct pool *pool, struct slab *slab)
{
    unlist(slab);
    pool->unreserved -= slab->count;
    spin_unlock(&pool->lock);
    free_slab(slab);
    spin_lock(&pool->lock);
}

/* Returns false if no warm slab is stale. */
static bool trim_one_slab(struct pool *pool)
{
    spin_lock(&pool->lock);
    struct slab *slab = pool->warm ? pool->warm->previous : NULL;
    bool stale = slab && slab->released_in + 1 < load_relaxed(&round_now);
    if (stale && is_unneeded(pool, slab)) {
        unmap_slab(pool, slab);
    } else if (stale) {
        clean_free_stacks(slab);
        relist(pool, slab);
    }
    spin_unlock(&pool->lock);
    return stale;
}

void cogo_stacks_age(void)
{
    atomic_fetch_add_explicit(&round_now, 1, memory_order_relaxed);
}

bool cogo_stacks_trim(int64_t deadline)
{
    for (struct pool *pool = pools; pool < pools + STACK_CLASSES; pool++)
        while (trim_one_slab(pool))
            if (clock_now() >= deadline)
                return true;
    return false;
}

bool cogo_stacks_hold_memory(void)
{
    bool any = false;
    for (struct pool *pool = pools; pool < pools + STACK_CLASSES; pool++) {
        spin_lock(&pool->lock);
        any |= pool->warm != NULL;
        spin_unlock(&pool->lock);
    }
    return any;
}

static struct slab *find_unneeded(const struct pool *pool)
{
    struct slab *slab = pool->cold;
    while (slab && !is_unneeded(pool, slab))
        slab = slab->next == pool->cold ? NULL : slab->next;
    return slab;
}

void cogo_stacks_trim_all(void)
{
    cogo_stacks_age();
    cogo_stacks_age();
    cogo_stacks_trim(NEVER);
    for (struct pool *pool = pools; pool < pools + STACK_CLASSES; pool++) {
        spin_lock(&pool->lock);
        for (struct slab *slab; (slab = find_unneeded(pool));)
            unmap_slab(pool, slab);
        spin_unlock(&pool->lock);
    }
}

void cogo_stacks_forget(void)
{
    memset(pools, 0, sizeof pools);
    cogo_guards_forget();
}
