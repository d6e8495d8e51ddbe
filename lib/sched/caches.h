/* What a worker keeps at hand so that a spawn takes no lock, and when that memory goes back.
 *
 * Task records come from a cache for each worker, over chunks that all workers share. */
#pragma once

#include "sched/task.h"

#include <stdint.h>

enum { RECORD_BATCH = 128, RECORDS_CACHED = 16 * RECORD_BATCH };

/* Belongs to one thread at a time. Valid when zeroed. */
struct record_cache {
    co_task *free;
    int count;
    bool closed; /* a local executor's, which never has a record to give */
    uint64_t next_id, end_id;
};

bool cogo_records_refill(struct record_cache *cache);
void cogo_records_spill(struct record_cache *cache, int count);
void cogo_records_more_ids(struct record_cache *cache);

/* A FREE record with a new id. Its lock, name, attachments, joiners and timer are clear. */
static inline co_task *record_take(struct record_cache *cache)
{
    if (unlikely(!cache->free) && !cogo_records_refill(cache))
        return NULL;
    if (unlikely(cache->next_id == cache->end_id))
        cogo_records_more_ids(cache);
    co_task *task = cache->free;
    cache->free = task->next;
    cache->count--;
    task->id = ++cache->next_id;
    return task;
}

static inline void record_release(struct record_cache *cache, co_task *task)
{
    task->next = cache->free;
    cache->free = task;
    if (unlikely(++cache->count > RECORDS_CACHED))
        cogo_records_spill(cache, RECORD_BATCH);
}

/* For a thread that has no cache. */
void cogo_record_release_uncached(co_task *task);

/* Calls `visit` on every record, free ones included, while tasks come and go. The caller keeps
 * cogo_records_trim from running meanwhile. */
void cogo_records_visit(void (*visit)(co_task *task, void *arg), void *arg);

/* Frees every chunk in which no handle is held. All caches have been spilled. */
void cogo_records_trim(void);
/* In a child of fork: abandons the parent's records. */
void cogo_records_forget(void);

/* A worker's cache of small freed blocks. A burst of spawns has more of them in use than malloc's
 * own cache holds, and beyond that malloc costs as much as the spawn. */

enum { BLOCK_CLASSES = 9, BLOCKS_CACHED = 1024 };

/* Belongs to the worker's thread. Valid when zeroed. */
struct block_cache {
    struct block_list {
        struct free_block *first;
        uint32_t count;
    } lists[BLOCK_CLASSES];
    uint32_t capacity; /* of each list; 0 where nobody would flush the cache */
};

void cogo_block_cache_flush(struct block_cache *cache);

/* When free stacks go back to the system: after a second or two without use, or all at once when
 * the runtime falls idle, so that it need not wake again. */

/* The monitor's. Valid when zeroed. */
struct trimmer {
    int64_t next_round;
    int64_t active_at;
    bool unfinished;
};

/* Does a bounded amount of work. Returns when an idle runtime needs the next call. */
int64_t cogo_trim(struct trimmer *trimmer, int64_t now, bool active);
