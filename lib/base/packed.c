#include "base/packed.h"

#include "base/memory.h"

/* A slab begins at a multiple of its span, so a block's address tells its slab. It stops short of
 * the next multiple, which leaves room for malloc's header of the next slab. */
enum { SLAB_SPAN = 16 << 10, SLAB_SIZE = SLAB_SPAN - 16 };

struct packed_slab {
    struct packed_slab *next, **link; /* while it has room; `link` is what points to it */
    struct freed_block *freed;
    uint16_t units, used, capacity;
    _Alignas(PACKED_UNIT) char blocks[];
};

struct freed_block {
    struct freed_block *next;
};

static void enlist(struct packed_pool *pool, struct packed_slab *slab)
{
    slab->link = &pool->with_room[slab->units - 1];
    slab->next = *slab->link;
    if (slab->next)
        slab->next->link = &slab->next;
    *slab->link = slab;
}

static void delist(struct packed_slab *slab)
{
    *slab->link = slab->next;
    if (slab->next)
        slab->next->link = slab->link;
}

void *cogo_packed_alloc(struct packed_pool *pool, unsigned units)
{
    size_t size = (size_t)units * PACKED_UNIT;
    struct packed_slab *slab = pool->with_room[units - 1];
    if (!slab) {
        slab = cogo_alloc_at_multiple(SLAB_SPAN, SLAB_SIZE);
        if (!slab)
            return NULL;
        *slab = (struct packed_slab){.units = (uint16_t)units,
                                     .capacity = (uint16_t)((SLAB_SIZE - sizeof *slab) / size)};
        enlist(pool, slab);
    }
    /* While none is on the list of freed blocks, those in use are the first ones. */
    void *block = slab->freed ? (void *)slab->freed : slab->blocks + slab->used * size;
    if (slab->freed)
        slab->freed = slab->freed->next;
    if (++slab->used == slab->capacity)
        delist(slab);
    return block;
}

void cogo_packed_free(struct packed_pool *pool, void *block)
{
    struct packed_slab *slab = (struct packed_slab *)((uintptr_t)block & -(uintptr_t)SLAB_SPAN);
    struct freed_block *freed = block;
    freed->next = slab->freed;
    slab->freed = freed;
    if (slab->used-- == slab->capacity)
        enlist(pool, slab);
    /* The last slab of a size stays, so that one task that comes and goes allocates nothing. */
    if (!slab->used && (slab->next || pool->with_room[slab->units - 1] != slab)) {
        delist(slab);
        cogo_free(slab);
    }
}

void cogo_packed_close(struct packed_pool *pool)
{
    for (size_t i = 0; i < PACKED_MOST_UNITS; i++) {
        for (struct packed_slab *slab; (slab = pool->with_room[i]);) {
            pool->with_room[i] = slab->next;
            cogo_free(slab);
        }
    }
}
