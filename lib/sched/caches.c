#include "sched/caches.h"

#include "base/debugger.h"
#include "base/memory.h"
#include "base/sanitizer.h"
#include "sched/executor.h"
#include "sched/worker.h"

#include <cogo/binding.h>

enum { ID_BATCH = 1024 };

struct chunk {
    co_task records[RECORD_BATCH];
    struct chunk *next;
};

static struct records {
    struct spinlock lock;
    struct chunk *chunks;
    co_task *free;
} records;

static _Atomic uint64_t last_id;

static DEBUGGER_FACTS facts[] = {
    FACT("chunks", &records.chunks),
    FIELD_FACT(chunk, records),
    FIELD_FACT(chunk, next),
};

static int move_records(co_task **from, co_task **to, int most)
{
    int moved = 0;
    for (co_task *task; moved < most && (task = *from); moved++) {
        *from = task->next;
        task->next = *to;
        *to = task;
    }
    return moved;
}

bool cogo_records_refill(struct record_cache *cache)
{
    if (cache->closed)
        return false;
    spin_lock(&records.lock);
    cache->count = move_records(&records.free, &cache->free, RECORD_BATCH);
    spin_unlock(&records.lock);
    if (cache->count)
        return true;

    struct chunk *chunk = cogo_alloc_aligned(sizeof *chunk);
    if (!chunk)
        return false;
    for (int i = RECORD_BATCH; i--;)
        record_release(cache, &chunk->records[i]);
    spin_lock(&records.lock);
    chunk->next = records.chunks;
    /* Release: pairs with cogo_records_visit. */
    __atomic_store_n(&records.chunks, chunk, __ATOMIC_RELEASE);
    spin_unlock(&records.lock);
    return true;
}

void cogo_records_spill(struct record_cache *cache, int count)
{
    spin_lock(&records.lock);
    cache->count -= move_records(&cache->free, &records.free, count);
    spin_unlock(&records.lock);
}

void cogo_records_more_ids(struct record_cache *cache)
{
    cache->next_id = atomic_fetch_add_explicit(&last_id, ID_BATCH, memory_order_relaxed);
    cache->end_id = cache->next_id + ID_BATCH;
}

/* The state changes under the lock, so that trimming sees FREE only once we are done. */
void cogo_record_release_uncached(co_task *task)
{
    spin_lock(&records.lock);
    task_move(task, TASK_DONE, TASK_FREE);
    task->next = records.free;
    records.free = task;
    spin_unlock(&records.lock);
}

void cogo_records_visit(void (*visit)(co_task *task, void *arg), void *arg)
{
    /* Without the lock, as a signal handler may have interrupted its holder. */
    struct chunk *chunk = __atomic_load_n(&records.chunks, __ATOMIC_ACQUIRE);
    for (; chunk; chunk = chunk->next)
        for (int i = 0; i < RECORD_BATCH; i++)
            visit(&chunk->records[i], arg);
}

static bool is_unused(struct chunk *chunk)
{
    for (int i = 0; i < RECORD_BATCH; i++)
        if (load_relaxed(&chunk->records[i].state) != TASK_FREE)
            return false;
    return true;
}

void cogo_records_trim(void)
{
    spin_lock(&records.lock);
    records.free = NULL;
    for (struct chunk **link = &records.chunks, *chunk; (chunk = *link);) {
        if (is_unused(chunk)) {
            *link = chunk->next;
            cogo_free(chunk);
            continue;
        }
        for (co_task *task = chunk->records; task < chunk->records + RECORD_BATCH; task++) {
            if (load_relaxed(&task->state) == TASK_FREE) {
                task->next = records.free;
                records.free = task;
            }
        }
        link = &chunk->next;
    }
    spin_unlock(&records.lock);
}

void cogo_records_forget(void)
{
    records = (struct records){0};
}

/* Small blocks. */

/* The classes are the sizes that glibc's malloc rounds to: 8 more than a multiple of 16. */
enum { STEP = 16, SLACK = 8, LARGEST = (BLOCK_CLASSES - 1) * STEP + SLACK };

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
    /* A sanitizer must see each block's end. */
    if (unlikely(!executor || !block || size > LARGEST) || sanitizer_active() ||
        unlikely(executor->blocks.lists[class_of(size)].count == executor->blocks.capacity)) {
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

/* Giving memory back. */

#define IDLE_DELAY (100 * MILLISECOND)

/* Caches that cannot have gained more than this are left alone. */
enum { CACHED_BYTES = 2 << 20 };

static bool caches_may_be_full(void)
{
    return load_relaxed(&cogo_stack_bytes_taken) > CACHED_BYTES;
}

static void flush_caches(void)
{
    FOR_EACH_WORKER (worker) {
        if (!cogo_remote_trylock(&worker->executor.queue_lock))
            continue;
        struct stack_cache cache = worker->executor.caches.stacks;
        worker->executor.caches.stacks = (struct stack_cache){0};
        remote_unlock(&worker->executor.queue_lock);
        cogo_stack_cache_flush(&cache);
    }
    store_relaxed(&cogo_stack_bytes_taken, 0);
}

/* Stacks that parked tasks took long ago reach a cache, and then the pool, when those end. */
static bool has_memory_to_give(void)
{
    return caches_may_be_full() || cogo_stacks_hold_memory() || cogo_identities_are_free();
}

int64_t cogo_trim(struct trimmer *trimmer, int64_t now, bool active)
{
    if (active)
        trimmer->active_at = now;
    bool idle = now >= trimmer->active_at + IDLE_DELAY;
    if (!trimmer->unfinished && (idle || now >= trimmer->next_round)) {
        trimmer->next_round = now + SECOND;
        trimmer->unfinished = has_memory_to_give();
        if (trimmer->unfinished)
            flush_caches();
        cogo_identities_trim(idle);
        cogo_stacks_age();
        if (idle)
            cogo_stacks_age();
    }
    if (trimmer->unfinished)
        trimmer->unfinished = cogo_stacks_trim(now + MILLISECOND);
    if (trimmer->unfinished)
        return now;
    return !active && has_memory_to_give() ? trimmer->active_at + IDLE_DELAY : NEVER;
}
