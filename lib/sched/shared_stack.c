#include "sched/shared_stack.h"

#include "base/fiber.h"
#include "base/memory.h"
#include "base/sys.h"

#include <string.h>
#include <sys/mman.h>

struct shared_region cogo_shared_region;

bool cogo_is_in_shared_stack(const void *address)
{
    if ((uintptr_t)address - load_relaxed(&cogo_shared_region.start) <
        load_relaxed(&cogo_shared_region.size))
        return true;
    const struct executor *executor = current_executor();
    return executor &&
           (uintptr_t)address - (uintptr_t)executor->shared_bottom < shared_stack_size(executor);
}

static char *map_guarded(size_t total, size_t stride)
{
    char *start = cogo_map_stacks(total);
    for (char *guard = start; start && guard < start + total; guard += stride) {
        if (sys(SYS_mprotect, guard, STACK_GUARD, PROT_NONE)) {
            cogo_unmap(start, total);
            return NULL;
        }
    }
    return start;
}

char *cogo_local_stacks_map(int count, size_t size)
{
    size_t stride = shared_stack_stride(size);
    store_relaxed(&cogo_shared_region.reach, SIZE_MAX);
    return map_guarded((size_t)count * stride, stride);
}

int cogo_shared_stacks_map(int count, size_t size)
{
    size_t stride = shared_stack_stride(size);
    size_t total = (size_t)count * stride;
    char *start = map_guarded(total, stride);
    if (!start)
        return -ENOMEM;
    /* It fails only if a local executor has just made the reach everything. */
    size_t reach = load_relaxed(&cogo_shared_region.reach);
    if (reach != SIZE_MAX)
        atomic_compare_exchange_strong_explicit(&cogo_shared_region.reach, &reach, total,
                                                memory_order_relaxed, memory_order_relaxed);
    cogo_shared_region.stride = stride;
    store_relaxed(&cogo_shared_region.start, (uintptr_t)start);
    store_relaxed(&cogo_shared_region.size, total);
    return 0;
}

void cogo_shared_stacks_unmap(void)
{
    size_t size = load_relaxed(&cogo_shared_region.size);
    store_relaxed(&cogo_shared_region.size, 0);
    if (size)
        cogo_unmap((void *)load_relaxed(&cogo_shared_region.start), size);
}

int cogo_shared_stack_assign(struct executor *executor)
{
    size_t stride = cogo_shared_region.stride;
    size_t offset = (size_t)executor->index * stride;
    bool inside = offset < load_relaxed(&cogo_shared_region.size);
    char *guard = inside ? (char *)load_relaxed(&cogo_shared_region.start) + offset
                         : map_guarded(stride, stride);
    if (!guard)
        return -ENOMEM;
    executor->has_own_shared_stack = !inside;
    executor->shared_bottom = guard + STACK_GUARD;
    executor->shared_end = guard + stride;
    return 0;
}

void cogo_shared_stack_give_up(struct executor *executor)
{
    cogo_packed_close(&executor->copies);
    if (executor->has_own_shared_stack)
        cogo_unmap(executor->shared_bottom - STACK_GUARD,
                   STACK_GUARD + shared_stack_size(executor));
}

static size_t copy_capacity(const co_task *task)
{
    if (!task->saved)
        return 0;
    return task->packed_units ? (size_t)task->packed_units * PACKED_UNIT : task->saved->capacity;
}

void cogo_shared_stack_free_copy(struct executor *executor, co_task *task)
{
    count_up(&executor->saved_bytes, -(uint64_t)copy_capacity(task));
    if (task->saved && task->packed_units)
        cogo_packed_free(&executor->copies, task->packed);
    else
        cogo_free(task->saved);
}

/* Gives the task room for a copy of `size` bytes. If memory is short it keeps what it had. */
static bool replace_copy(struct executor *executor, co_task *task, size_t size)
{
    size_t units = (size + PACKED_UNIT - 1) / PACKED_UNIT;
    bool packs = units <= executor->most_packed_units && !sanitizer_active();
    size_t room = sanitizer_active() ? cogo_frames_room(size) : size;
    void *copy = packs ? cogo_packed_alloc(&executor->copies, (unsigned)units)
                       : cogo_alloc(sizeof *task->saved + room);
    if (!copy)
        return false;
    cogo_shared_stack_free_copy(executor, task);
    task->packed_units = packs ? (uint8_t)units : 0;
    task->saved = copy;
    if (!packs)
        task->saved->capacity = (uint32_t)size;
    count_up(&executor->saved_bytes, copy_capacity(task));
    return true;
}

ALWAYS_INLINE bool copy_out(struct executor *executor, co_task *task, const char *top,
                            bool sanitized)
{
    const char *live = shared_stack_live_bytes(task, task->context);
    size_t size = (size_t)(top - live), capacity = copy_capacity(task);
    /* One deep call should not cost its memory for the rest of the task's life. */
    if ((capacity < size || capacity > 4 * size + 4096) && !replace_copy(executor, task, size))
        return false;
    if (!task->packed_units)
        task->saved->size = (uint32_t)size;
    if (sanitized)
        cogo_frames_save(task->saved->bytes, live, size);
    else
        memcpy(shared_stack_copy(task), live, size);
    return true;
}

ALWAYS_INLINE void copy_in(const co_task *task, char *top, bool sanitized)
{
    const struct saved_stack *saved = task->saved;
    if (task->packed_units) {
        char *live = shared_stack_live_bytes(task, task->context);
        memcpy(live, task->packed, (size_t)(top - live));
    } else if (sanitized) {
        cogo_frames_restore(top - saved->size, saved->bytes, saved->size);
    } else {
        memcpy(top - saved->size, saved->bytes, saved->size);
    }
}

ALWAYS_INLINE bool occupy(struct executor *executor, co_task *task, bool sanitized)
{
    char *top = shared_stack_top(executor);
    if (executor->shared_occupant && !copy_out(executor, executor->shared_occupant, top, sanitized))
        return false;
    executor->shared_occupant = task;
    if (task->saved)
        copy_in(task, top, sanitized);
    else if (executor->has_own_shared_stack)
        store_relaxed(&cogo_shared_region.reach, SIZE_MAX);
    return true;
}

bool cogo_shared_stack_occupy(struct executor *executor, co_task *task)
{
    return sanitizer_active() ? occupy(executor, task, true) : occupy(executor, task, false);
}
