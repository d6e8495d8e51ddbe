#include "base/deque.h"

#include "base/memory.h"

static struct deque_ring *new_ring(int64_t capacity)
{
    struct deque_ring *ring =
        cogo_alloc_apart(sizeof *ring + (size_t)capacity * sizeof ring->slots[0]);
    if (ring) {
        ring->larger = NULL;
        ring->mask = capacity - 1;
    }
    return ring;
}

bool cogo_deque_init(struct deque *deque, int64_t capacity)
{
    struct deque_ring *ring = deque->first = new_ring(capacity);
    atomic_init(&deque->top, 0);
    atomic_init(&deque->bottom, 0);
    atomic_init(&deque->ring, ring);
    return ring != NULL;
}

void cogo_deque_destroy(struct deque *deque)
{
    for (struct deque_ring *ring = deque->first, *next; ring; ring = next) {
        next = ring->larger;
        cogo_free_apart(ring);
    }
}

struct deque_ring *cogo_deque_grow(struct deque *deque, int64_t top, int64_t bottom)
{
    struct deque_ring *old = load_relaxed(&deque->ring);
    if (!old->larger)
        old->larger = new_ring(2 * (old->mask + 1));
    struct deque_ring *ring = old->larger;
    if (!ring)
        return NULL;
    for (int64_t i = top; i < bottom; i++)
        store_relaxed(&ring->slots[i & ring->mask], load_relaxed(&old->slots[i & old->mask]));
    /* Release: pairs with the thief's load of the ring. */
    atomic_store_explicit(&deque->ring, ring, memory_order_release);
    return ring;
}

void cogo_deque_shrink(struct deque *deque)
{
    /* Relaxed: a thief that can still succeed has seen a later push, which publishes this too. */
    store_relaxed(&deque->ring, deque->first);
    for (struct deque_ring *ring = deque->first->larger; ring; ring = ring->larger)
        cogo_discard(ring->slots, (size_t)(ring->mask + 1) * sizeof ring->slots[0]);
}

void *cogo_deque_steal(struct deque *deque)
{
    int64_t top = atomic_load(&deque->top);
    chaos_point();
    if (top >= atomic_load(&deque->bottom))
        return NULL;
    /* Acquire: pairs with the release in cogo_deque_grow. */
    struct deque_ring *ring = atomic_load_explicit(&deque->ring, memory_order_acquire);
    void *item = load_relaxed(&ring->slots[top & ring->mask]);
    chaos_point();
    return atomic_compare_exchange_strong(&deque->top, &top, top + 1) ? item : NULL;
}
