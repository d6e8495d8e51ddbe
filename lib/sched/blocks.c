#include "sched/blocks.h"

#include "base/memory.h"
#include "base/sanitizer.h"
#include "sched/executor.h"

#include <cogo/binding.h>

/* The classes are the sizes that glibc's malloc rounds to: 8 more than a multiple of 16. */
enum { STEP = 16, SLACK = 8, LARGEST = (BLOCK_CLASSES - 1) * STEP + SLACK, CACHED = 1024 };

struct free_block {
    struct free_block *next;
};

static size_t class_of(size_t size)
{
    return (size + STEP - SLACK - 1) / STEP;
}

void *co_block_new(size_t size)
{
    if (unlikely(size > LARGEST))
        return cogo_alloc(size);
    struct executor *executor = current_executor();
    struct block_list *list = likely(executor) ? &executor->blocks.lists[class_of(size)] : NULL;
    if (unlikely(!list || !list->first))
        return cogo_alloc(class_of(size) * STEP + SLACK);
    struct free_block *block = list->first;
    list->first = block->next;
    list->count--;
    return block;
}

void co_block_free(void *block, size_t size)
{
    struct executor *executor = current_executor();
    /* A sanitizer must see each block's end, and nobody would flush a local executor's cache. */
    if (unlikely(!executor || executor->local || !block || size > LARGEST) || sanitizer_active() ||
        unlikely(executor->blocks.lists[class_of(size)].count == CACHED)) {
        cogo_free(block);
        return;
    }
    struct block_list *list = &executor->blocks.lists[class_of(size)];
    struct free_block *freed = block;
    freed->next = list->first;
    list->first = freed;
    list->count++;
}

void cogo_block_cache_flush(struct block_cache *cache)
{
    for (struct block_list *list = cache->lists; list < cache->lists + BLOCK_CLASSES; list++) {
        for (struct free_block *block; (block = list->first);) {
            list->first = block->next;
            cogo_free(block);
        }
        list->count = 0;
    }
}
