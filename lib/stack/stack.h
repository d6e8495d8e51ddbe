/* Guarded private stacks, cut from slabs and pooled by size class.
 *
 * A spawn only reserves a stack, which can fail. The task takes one at its first run, which cannot,
 * and so short tasks run one after another on the same warm stack. The pool always holds a free
 * stack for each reservation; those in a cache are extra. The pool outlives the runtime. */
#pragma once

#include "arch/compiler.h"

enum {
    STACK_GUARD = 64 << 10, /* at least */
    STACK_SMALLEST = 16 << 10,
    STACK_LARGEST = 1 << 30,
    STACK_CLASSES = 17, /* class n holds STACK_SMALLEST << n bytes */
    SLAB_STACKS = 64,   /* at most: one bit each */
    STACK_CACHED = 32,
    STACK_MOST_RESERVED = 4 * SLAB_STACKS, /* by one cache */
};

struct slab {
    char *base; /* each stack lies above its guard */
    size_t stride;
    struct borrowed_guard *borrowed; /* one for each stack, or NULL: see guard.h */
    uint32_t guard_size;
    uint16_t mappings; /* those that are counted for it, besides its borrowed guards' */
    uint8_t size_class;
    uint8_t count;
    /* The rest is under the pool's lock. */
    uint64_t free, dirty, guarded;
    int64_t released_in; /* the trimming round in which a stack last came back */
    struct slab *next, *previous;
    struct slab **list;
};

/* A slab's address, with the index of a stack in its low bits. 0 is no stack. */
typedef uintptr_t stack_id;

/* Belongs to one thread at a time. Valid when zeroed. */
struct stack_cache {
    struct stack_shelf {
        int reserved; /* reservations not yet given to a task */
        int count;
        stack_id stacks[STACK_CACHED];
    } shelves[STACK_CLASSES];
};

static inline struct slab *stack_slab(stack_id stack)
{
    return (struct slab *)(stack & ~(uintptr_t)(SLAB_STACKS - 1));
}

static inline size_t stack_class_size(unsigned size_class)
{
    return (size_t)STACK_SMALLEST << size_class;
}

/* `size` is at most STACK_LARGEST. */
static inline unsigned stack_class_for(size_t size)
{
    unsigned size_class = 0;
    while (stack_class_size(size_class) < size)
        size_class++;
    return size_class;
}

static inline char *stack_bottom(stack_id stack)
{
    struct slab *slab = stack_slab(stack);
    return slab->base + stack % SLAB_STACKS * slab->stride + slab->guard_size;
}

/* That of its class, or a page if that is more. */
static inline size_t stack_extent(stack_id stack)
{
    return stack_slab(stack)->stride - stack_slab(stack)->guard_size;
}

/* A slab without guards describes one stack that is not the runtime's. */
static inline size_t stack_usable_size(stack_id stack)
{
    struct slab *slab = stack_slab(stack);
    return slab->guard_size ? stack_class_size(slab->size_class) : slab->stride;
}

/* Tops are staggered, or the hot frames of all tasks would compete for the same cache sets. None
 * is at the very end, as perf's unwinder never reads the last word before a guard. */
static inline char *stack_top(stack_id stack)
{
    struct slab *slab = stack_slab(stack);
    return slab->base + (stack % SLAB_STACKS + 1) * slab->stride - (stack % 16 + 1) * 64;
}

bool cogo_stack_reserve_more(struct stack_shelf *shelf, unsigned size_class);
void cogo_stack_return_reservations(struct stack_shelf *shelf, unsigned size_class, int keep);
stack_id cogo_stack_take_from_pool(unsigned size_class);
void cogo_stack_spill(struct stack_shelf *shelf, int keep);

static inline bool stack_reserve(struct stack_cache *cache, unsigned size_class)
{
    struct stack_shelf *shelf = &cache->shelves[size_class];
    if (unlikely(!shelf->reserved) && !cogo_stack_reserve_more(shelf, size_class))
        return false;
    shelf->reserved--;
    return true;
}

/* Gives a reservation back, to any cache. */
static inline void stack_unreserve(struct stack_cache *cache, unsigned size_class)
{
    struct stack_shelf *shelf = &cache->shelves[size_class];
    if (unlikely(++shelf->reserved > STACK_MOST_RESERVED))
        cogo_stack_return_reservations(shelf, size_class, SLAB_STACKS);
}

/* Turns a reservation, made in any cache, into a stack. */
static inline stack_id stack_take(struct stack_cache *cache, unsigned size_class)
{
    struct stack_shelf *shelf = &cache->shelves[size_class];
    if (unlikely(!shelf->count))
        return cogo_stack_take_from_pool(size_class);
    stack_unreserve(cache, size_class);
    return shelf->stacks[--shelf->count];
}

/* As stack_take, where that needs no call and the stack has a guard of its own. Otherwise it gives
 * 0 and changes nothing. It prefers *warm, a free stack outside the cache, if that is not 0. */
static inline stack_id stack_take_at_hand(struct stack_cache *cache, unsigned size_class,
                                          stack_id *warm)
{
    struct stack_shelf *shelf = &cache->shelves[size_class];
    stack_id stack = *warm ? *warm : shelf->count ? shelf->stacks[shelf->count - 1] : 0;
    if (!stack || shelf->reserved >= STACK_MOST_RESERVED || stack_slab(stack)->borrowed ||
        (*warm && stack_slab(stack)->size_class != size_class))
        return 0;
    shelf->reserved++;
    if (*warm)
        *warm = 0;
    else
        shelf->count--;
    return stack;
}

static inline void stack_release(struct stack_cache *cache, stack_id stack)
{
    struct stack_shelf *shelf = &cache->shelves[stack_slab(stack)->size_class];
    if (unlikely(shelf->count == STACK_CACHED))
        cogo_stack_spill(shelf, STACK_CACHED / 2);
    shelf->stacks[shelf->count++] = stack;
}

/* Returns a cache's stacks and reservations to the pool. */
void cogo_stack_cache_flush(struct stack_cache *cache);

/* Grows as stacks leave the pool. It bounds what caches have gained since it was last zeroed. */
extern HIDDEN _Atomic size_t cogo_stack_bytes_taken;
/* The address space of all slabs. */
extern HIDDEN _Atomic size_t cogo_stack_bytes_mapped;

/* Starts a trimming round. Stacks that have been free since before the last one become stale. */
void cogo_stacks_age(void);
/* Gives stale stacks back to the system. Returns true if the deadline passed with some left. */
bool cogo_stacks_trim(int64_t deadline);
/* Whether the pool holds memory that a later round would give back. */
bool cogo_stacks_hold_memory(void);
/* Gives back all that is free, at once. */
void cogo_stacks_trim_all(void);
/* In a child of fork: abandons the parent's slabs, whose state may be half changed. */
void cogo_stacks_forget(void);
