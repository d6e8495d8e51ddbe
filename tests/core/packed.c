/* The allocator that holds the frames of parked shared-stack tasks. */
#include "support.h"

#include "base/packed.h"

#include <string.h>

enum { BLOCKS = 3000, STEPS = 60000 };

static struct packed_pool pool;

static struct held {
    unsigned char *bytes;
    size_t size;
} held[BLOCKS];

static void give_back(int index)
{
    bool intact = true;
    for (size_t i = 0; i < held[index].size; i++)
        intact &= held[index].bytes[i] == (unsigned char)index;
    CHECK(intact);
    cogo_packed_free(&pool, held[index].bytes);
    held[index].bytes = NULL;
}

Test(packed, blocks_keep_their_bytes_as_slabs_fill_and_empty)
{
    static const unsigned sizes[] = {1, 7, 8, PACKED_MOST_UNITS};
    unsigned seed = 1;
    for (int step = 0; step < STEPS; step++) {
        seed = seed * 1664525U + 1013904223U;
        int i = (int)((seed >> 8) % BLOCKS);
        bool draining = step / (STEPS / 4) % 2;
        if (held[i].bytes)
            give_back(i);
        if (draining)
            continue;
        unsigned units = sizes[seed >> 30];
        held[i] = (struct held){cogo_packed_alloc(&pool, units), (size_t)units * PACKED_UNIT};
        memset(held[i].bytes, i, held[i].size);
    }
    for (int i = 0; i < BLOCKS; i++)
        if (held[i].bytes)
            give_back(i);
    cogo_packed_close(&pool);
}

Test(packed, blocks_lie_side_by_side_and_are_used_again)
{
    char *first = cogo_packed_alloc(&pool, 7), *second = cogo_packed_alloc(&pool, 7);
    CHECK_EQUAL(second - first, 7 * PACKED_UNIT);
    cogo_packed_free(&pool, first);
    CHECK(cogo_packed_alloc(&pool, 7) == first);
    cogo_packed_free(&pool, first);
    cogo_packed_free(&pool, second);
    cogo_packed_close(&pool);
}
