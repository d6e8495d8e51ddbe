/* A slab allocator for small blocks that lie side by side, without a header. It holds the frames of
 * parked shared-stack tasks, of which there can be millions, and to which malloc would add an
 * eighth. */
#pragma once

/* A block's size is counted in units. */
enum { PACKED_UNIT = 16, PACKED_MOST_UNITS = 32 };

/* Belongs to one thread at a time, and so do its blocks. Valid when zeroed. */
struct packed_pool {
    struct packed_slab *with_room[PACKED_MOST_UNITS]; /* a list for each size */
};

/* `units` is from 1 to PACKED_MOST_UNITS. Returns NULL if memory is short. */
void *cogo_packed_alloc(struct packed_pool *pool, unsigned units);
void cogo_packed_free(struct packed_pool *pool, void *block);
/* Once every block has been freed. */
void cogo_packed_close(struct packed_pool *pool);
