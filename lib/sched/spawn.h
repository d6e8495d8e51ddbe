/* Creating tasks. */
#pragma once

#include "sched/executor.h"

struct spawn_request {
    co_task **handle;    /* optional */
    const co_attr *attr; /* optional */
    co_fn fn;
    void *arg;
    bool wrapped;     /* `arg` is a struct task_wrapper */
    bool internal;    /* the runtime's own: it inherits no values, and undoes no co_stop */
    const void *site; /* the caller's return address */
    /* Optional. Sees the new task before it can run, once nothing can fail. It must not wait. */
    void (*adopt)(co_task *task, void *adopter);
    void *adopter;
};

int cogo_spawn(const struct spawn_request *request);

/* Whether the runtime is cancelling all tasks. The stopper sets the phase before it cancels any, so
 * a task that has felt a cancellation, or anything that followed from one, sees this. */
static inline bool runtime_is_stopping(void)
{
    return load_relaxed(&cogo_scheduler.phase) == PHASE_STOPPING;
}

/* Makes a NEW task, but neither names nor launches it. The caller holds the caches. Returns NULL
 * if memory is short. */
co_task *cogo_task_create(struct caches *caches, const struct spawn_request *request);

/* Set for good by the first co_inherited_set or priority, so that spawns in other programs look no
 * further. A task with something to pass on has set it, or was spawned by one that had, so there is
 * nothing to order. */
extern HIDDEN _Atomic bool cogo_inheritance_in_use;

struct internal_tasks {
    /* co_drain counts a doze as a task's end, and a rousing as a spawn. */
    _Atomic uint64_t dozes, rousings;
    _Atomic bool runtime_was_stopped; /* published by the store to the phase that follows */
};

extern HIDDEN struct internal_tasks cogo_internal_tasks;

/* An internal task brackets with these a park that co_drain is not to wait for. */
static inline void internal_task_dozes(void)
{
    /* Release: pairs with cogo_all_tasks_have_ended. */
    atomic_fetch_add_explicit(&cogo_internal_tasks.dozes, 1, memory_order_release);
}

static inline void internal_task_rouses(void)
{
    atomic_fetch_add_explicit(&cogo_internal_tasks.rousings, 1, memory_order_relaxed);
}
