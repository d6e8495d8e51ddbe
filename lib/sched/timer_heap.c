#include "sched/timer_heap.h"

#include "base/memory.h"

enum { ARITY = 4, FIRST_CAPACITY = 256 };

static void place(struct timer_heap *heap, uint32_t index, struct timer_slot slot)
{
    heap->slots[index] = slot;
    heap->places[slot.ticket] = index;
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

/* Leaves *array as it was if there is no memory. */
static bool resize(void **array, uint64_t size)
{
    void *resized = cogo_realloc(*array, size);
    if (resized)
        *array = resized;
    return resized != NULL;
}

bool cogo_timer_heap_reserve(struct timer_heap *heap, uint32_t more)
{
    if (likely(more <= heap->capacity - heap->count))
        return true;
    uint64_t capacity = 2 * ((uint64_t)heap->count + more) + FIRST_CAPACITY;
    void *slots = heap->slots;
    void *places = heap->places;
    void *tasks = heap->tasks;
    bool grown = capacity <= UINT32_MAX && resize(&slots, capacity * sizeof *heap->slots) &&
                 resize(&places, capacity * sizeof *heap->places) &&
                 resize(&tasks, capacity * sizeof *heap->tasks);
    heap->slots = slots;
    heap->places = places;
    heap->tasks = tasks;
    for (; grown && heap->capacity < capacity; heap->capacity++)
        heap->slots[heap->capacity].ticket = heap->capacity;
    return grown;
}

bool cogo_timer_heap_add(struct timer_heap *heap, co_task *task, int64_t deadline)
{
    if (!cogo_timer_heap_reserve(heap, 1))
        return false;
    struct timer_slot slot = {deadline, heap->slots[heap->count].ticket};
    task->timer_ticket = slot.ticket;
    heap->tasks[slot.ticket] = task;
    place(heap, sift_up(heap, heap->count++, deadline), slot);
    store_relaxed(&heap->earliest, heap->slots[0].deadline);
    return true;
}

co_task *cogo_timer_heap_remove(struct timer_heap *heap, uint32_t index)
{
    uint32_t ticket = heap->slots[index].ticket;
    struct timer_slot last = heap->slots[--heap->count];
    if (index < heap->count)
        place(heap, sift_down(heap, sift_up(heap, index, last.deadline), last.deadline), last);
    heap->slots[heap->count].ticket = ticket;
    store_relaxed(&heap->earliest, heap->count ? heap->slots[0].deadline : NEVER);
    return heap->tasks[ticket];
}

void cogo_timer_heap_destroy(struct timer_heap *heap)
{
    cogo_free(heap->slots);
    cogo_free(heap->places);
    cogo_free(heap->tasks);
}
