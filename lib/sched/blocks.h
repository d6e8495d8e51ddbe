/* A worker's cache of small freed blocks. A burst of spawns has more of them in use than malloc's
 * own cache holds, and beyond that malloc costs as much as the spawn. */
#pragma once

#include <stdint.h>

enum { BLOCK_CLASSES = 9 };

/* Belongs to the worker's thread. Valid when zeroed. */
struct block_cache {
    struct block_list {
        struct free_block *first;
        uint32_t count;
    } lists[BLOCK_CLASSES];
};

void cogo_block_cache_flush(struct block_cache *cache);
