/* A growable Chase-Lev deque of pointers. Its owner pushes and pops at the bottom; anyone steals
 * from the top. It holds the items at the indices from top up to, but not including, bottom.
 *
 * Pop lowers bottom and then reads top; steal reads top and then bottom. Those four accesses are
 * seq_cst, so the two cannot both miss the other, and a CAS on top settles who has the last item.
 *
 * A thief may still be reading a ring that is no longer in use, so rings stay allocated until the
 * deque is destroyed. But the last item always leaves by a CAS on top. So once the deque has been
 * empty, a thief that began earlier is sure to lose its own CAS, and what it reads does not matter.
 * At that moment a large deque goes back to its first ring, and gives up the others' pages. */
#pragma once

#include "arch/compiler.h"
#include "base/chaos.h"

/* A ring with more slots than this is given up. Growing it again costs little beside that many
 * tasks. */
enum { DEQUE_KEPT_SLOTS = 4096 };

struct deque_ring {
    struct deque_ring *larger; /* only the owner uses it */
    int64_t mask;
    _Atomic(void *) slots[];
};

struct deque {
    CACHE_ALIGNED _Atomic int64_t top;
    CACHE_ALIGNED _Atomic int64_t bottom;
    _Atomic(struct deque_ring *) ring;
    struct deque_ring *first;
};

/* `capacity` is a power of two. Returns false when there is no memory. */
bool cogo_deque_init(struct deque *deque, int64_t capacity);
void cogo_deque_destroy(struct deque *deque);
struct deque_ring *cogo_deque_grow(struct deque *deque, int64_t top, int64_t bottom);
/* For the owner of an empty deque. */
COLD void cogo_deque_shrink(struct deque *deque);

/* Returns NULL if the deque is empty, or if someone else took the top item first. */
void *cogo_deque_steal(struct deque *deque);

static inline int64_t deque_length(struct deque *deque)
{
    /* Seq_cst: pairs with the push into an empty deque, for a worker that is about to sleep. */
    int64_t top = atomic_load(&deque->top);
    int64_t length = atomic_load(&deque->bottom) - top;
    return length > 0 ? length : 0;
}

/* Returns false if the deque is full and cannot grow. */
static inline bool deque_push(struct deque *deque, void *item)
{
    int64_t bottom = load_relaxed(&deque->bottom);
    /* Acquire: pairs with a thief's CAS, so that its read of a slot precedes our reuse of it. */
    int64_t top = atomic_load_explicit(&deque->top, memory_order_acquire);
    struct deque_ring *ring = load_relaxed(&deque->ring);
    if (unlikely(bottom - top > ring->mask)) {
        ring = cogo_deque_grow(deque, top, bottom);
        if (!ring)
            return false;
    }
    store_relaxed(&ring->slots[bottom & ring->mask], item);
    chaos_point();
    /* Release: pairs with a thief's load of bottom. The first item is seq_cst as well, so that
     * either the pusher goes on to see an idle worker, or that worker's deque_length sees it. */
    if (bottom == top)
        atomic_store(&deque->bottom, bottom + 1);
    else
        atomic_store_explicit(&deque->bottom, bottom + 1, memory_order_release);
    return true;
}

/* For the owner of an empty deque. */
static inline void deque_trim(struct deque *deque)
{
    if (unlikely(load_relaxed(&deque->ring)->mask >= DEQUE_KEPT_SLOTS))
        cogo_deque_shrink(deque);
}

static inline void *deque_pop(struct deque *deque)
{
    int64_t bottom = load_relaxed(&deque->bottom) - 1;
    if (bottom < load_relaxed(&deque->top))
        return NULL;
    atomic_store(&deque->bottom, bottom);
    chaos_point();
    int64_t top = atomic_load(&deque->top);
    struct deque_ring *ring = load_relaxed(&deque->ring);
    void *item = load_relaxed(&ring->slots[bottom & ring->mask]);
    if (likely(top < bottom))
        return item;
    if (top > bottom || !atomic_compare_exchange_strong(&deque->top, &top, top + 1))
        item = NULL;
    /* Release: pairs with a thief's load of bottom, as every store to it must. */
    atomic_store_explicit(&deque->bottom, bottom + 1, memory_order_release);
    deque_trim(deque);
    return item;
}
