#include "sched/records.h"

#include "base/debugger.h"
#include "base/memory.h"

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
