/* Shared stacks: one per worker. The bytes of the task that ran on it last stay there until
 * another needs it, and only then are the live ones copied out. */
#pragma once

#include "base/memory.h"
#include "sched/executor.h"

/* What a task had on the shared stack, up to its top. A worker keeps a small copy as bare bytes in
 * its packed pool instead, which is safe because the task never leaves it. Local executors and
 * sanitizers always use this form. */
struct saved_stack {
    uint32_t capacity;
    uint32_t size;
    char bytes[];
};

/* The workers' shared stacks lie in one mapping, each above its guard. Its size is 0 while there is
 * none. Those of local executors, and of workers beyond the first few spares, lie elsewhere. */
struct shared_region {
    _Atomic uintptr_t start;
    _Atomic size_t size;
    _Atomic size_t reach; /* at least the size, and everything once one elsewhere is used */
    size_t stride;
};

extern HIDDEN struct shared_region cogo_shared_region;

/* For a fast path, which leaves it to a slow one to be sure. */
static inline bool may_be_in_shared_stack(const void *address)
{
    return (uintptr_t)address - load_relaxed(&cogo_shared_region.start) <
           load_relaxed(&cogo_shared_region.reach);
}

bool cogo_is_in_shared_stack(const void *address);

/* If so, the address means something only while the task that it belongs to runs. */
static inline bool in_shared_stack(const void *address)
{
    return may_be_in_shared_stack(address) && cogo_is_in_shared_stack(address);
}

static inline char *shared_stack_bottom(const struct executor *executor)
{
    return executor->shared_bottom;
}

static inline size_t shared_stack_size(const struct executor *executor)
{
    return (size_t)(executor->shared_end - executor->shared_bottom);
}

/* Short of the end, for the reason at stack_top. */
static inline char *shared_stack_top(const struct executor *executor)
{
    return executor->shared_end - 64;
}

/* The lowest live byte on a task's own stack, given the lowest on the stack that it is on. */
static inline char *shared_stack_live_bytes(const co_task *task, context lowest)
{
    for (const struct nested_stack *nested = task->nested; nested; nested = nested->outer)
        lowest = nested->resumer;
    return lowest;
}

/* For a task that has a copy. */
static inline char *shared_stack_copy(const co_task *task)
{
    return task->packed_units ? task->packed : task->saved->bytes;
}

void cogo_shared_stack_free_copy(struct executor *executor, co_task *task);

/* From one stack's guard to the next. */
static inline size_t shared_stack_stride(size_t size)
{
    return (size + STACK_GUARD - 1) / STACK_GUARD * STACK_GUARD + STACK_GUARD;
}

/* Maps stacks for local executors' tasks, for good. Returns the first guard, or NULL if memory is
 * short. */
char *cogo_local_stacks_map(int count, size_t size);

/* Returns 0 or -ENOMEM. */
int cogo_shared_stacks_map(int count, size_t size);
void cogo_shared_stacks_unmap(void);

/* For a worker that is being set up. Returns 0 or -ENOMEM. */
int cogo_shared_stack_assign(struct executor *executor);
void cogo_shared_stack_give_up(struct executor *executor);

/* From the scheduler: makes `task` the occupant. Returns false if there is no memory to save the
 * present one. */
bool cogo_shared_stack_occupy(struct executor *executor, co_task *task);
