#include "sched/monitor.h"

#include "sched/worker.h"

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
