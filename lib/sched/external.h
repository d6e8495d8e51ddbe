/* Threads that use the runtime without being part of it. Between enter and leave they keep its
 * workers from being freed, if the phase that they found was not PHASE_STOPPED or PHASE_EXITING. */
#pragma once

#include "sched/executor.h"

struct external_threads {
    CACHE_ALIGNED _Atomic int inside;
    _Atomic uint64_t wakeups;
    struct spinlock lock; /* guards the caches */
    struct caches caches;
};

extern HIDDEN struct external_threads cogo_external;

static inline enum runtime_phase external_enter(void)
{
    /* Seq_cst, twice: the stopper sets the phase and then reads the count. */
    atomic_fetch_add(&cogo_external.inside, 1);
    return (enum runtime_phase)atomic_load(&cogo_scheduler.phase);
}

static inline void external_leave(void)
{
    /* Release: pairs with the load in external_wait_out. */
    atomic_fetch_sub_explicit(&cogo_external.inside, 1, memory_order_release);
}

static inline bool phase_has_workers(enum runtime_phase phase)
{
    return phase == PHASE_RUNNING || phase == PHASE_STOPPING;
}

static inline void external_wait_out(void)
{
    for (unsigned attempts = 0; atomic_load(&cogo_external.inside);)
        cogo_backoff(&attempts);
}
