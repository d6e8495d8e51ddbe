#include "sched/timer_heap.h"

#include "base/memory.h"

enum { ARITY = 4, FIRST_CAPACITY = 256 };

static void place(struct timer_heap *heap, uint32_t index, struct timer_slot slot)
{
    heap->slots[index] = slot;
    slot.task->timer_index = index;
}

/* Each moves the hole at `index` to where `deadline` belongs, and returns that place. */
static uint32_t sift_up(struct timer_heap *heap, uint32_t index, int64_t deadline)
{
    while (index) {
        uint32_t parent = (index - 1) / ARITY;
        if (heap->slots[parent].deadline <= deadline)
            break;
        place(heap, index, heap->slots[parent]);
        index = parent;
    }
    return index;
}

static uint32_t sift_down(struct timer_heap *heap, uint32_t index, int64_t deadline)
{
    for (size_t first; (first = (size_t)index * ARITY + 1) < heap->count;) {
        size_t end = first + ARITY < heap->count ? first + ARITY : heap->count;
        size_t least = first;
        for (size_t child = first + 1; child < end; child++)
            least = heap->slots[child].deadline < heap->slots[least].deadline ? child : least;
        if (deadline <= heap->slots[least].deadline)
            break;
        place(heap, index, heap->slots[least]);
        index = (uint32_t)least;
    }
    return index;
}

bool cogo_timer_heap_reserve(struct timer_heap *heap, uint32_t more)
{
    if (more <= heap->capacity - heap->count)
        return true;
    uint64_t capacity = 2 * ((uint64_t)heap->count + more) + FIRST_CAPACITY;
    void *slots =
        capacity > UINT32_MAX ? NULL : cogo_realloc(heap->slots, capacity * sizeof *heap->slots);
    if (!slots)
        return false;
    heap->slots = slots;
    heap->capacity = (uint32_t)capacity;
    return true;
}

bool cogo_timer_heap_add(struct timer_heap *heap, co_task *task, int64_t deadline)
{
    if (!cogo_timer_heap_reserve(heap, 1))
        return false;
    place(heap, sift_up(heap, heap->count++, deadline), (struct timer_slot){deadline, task});
    store_relaxed(&heap->earliest, heap->slots[0].deadline);
    return true;
}

void cogo_timer_heap_remove(struct timer_heap *heap, uint32_t index)
{
    struct timer_slot last = heap->slots[--heap->count];
    if (index < heap->count)
        place(heap, sift_down(heap, sift_up(heap, index, last.deadline), last.deadline), last);
    store_relaxed(&heap->earliest, heap->count ? heap->slots[0].deadline : NEVER);
}
