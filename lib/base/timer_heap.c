#include "base/timer_heap.h"

#include "base/memory.h"

enum { ARITY = 4, FIRST_CAPACITY = 256 };

/* This bounds the time that one sorting out takes. */
enum { MOST_STAGED = 16384 };

/* A timer is staged only if it is at least this far off, so sortings out are that far apart. */
#define NEAR (30 * MILLISECOND)
/* One that is further off than this enters the heap when it is sorted out, so that no timer is
 * looked at more than FAR / NEAR times. */
#define FAR SECOND

static uint32_t heap_size(const struct timer_heap *heap)
{
    return heap->count - heap->staged;
}

static void publish_earliest(struct timer_heap *heap)
{
    int64_t first = heap_size(heap) ? heap->slots[0].deadline : NEVER;
    store_relaxed(&heap->earliest, heap->staged ? earlier(first, heap->staged_earliest) : first);
}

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

/* Of the children from `first` on. Four are compared in pairs, which needs no branch. */
ALWAYS_INLINE size_t earliest_child(const struct timer_slot *slots, size_t first, size_t size)
{
    _Static_assert(ARITY == 4, "two pairs");
    if (likely(first + ARITY <= size)) {
        size_t left = first + (slots[first + 1].deadline < slots[first].deadline);
        size_t right = first + 2 + (slots[first + 3].deadline < slots[first + 2].deadline);
        return slots[right].deadline < slots[left].deadline ? right : left;
    }
    size_t least = first;
    for (size_t child = first + 1; child < size; child++)
        least = slots[child].deadline < slots[least].deadline ? child : least;
    return least;
}

static uint32_t sift_down(struct timer_heap *heap, uint32_t index, int64_t deadline)
{
    size_t size = heap_size(heap);
    for (size_t first; (first = (size_t)index * ARITY + 1) < size;) {
        size_t least = earliest_child(heap->slots, first, size);
        if (deadline <= heap->slots[least].deadline)
            break;
        place(heap, index, heap->slots[least]);
        index = (uint32_t)least;
    }
    return index;
}

/* The three arrays share one block, which begins with the slots. */
bool cogo_timer_heap_reserve(struct timer_heap *heap, uint32_t more)
{
    if (likely(more <= heap->capacity - heap->count))
        return true;
    uint64_t capacity = 2 * ((uint64_t)heap->count + more) + FIRST_CAPACITY;
    size_t each = sizeof(struct timer_slot) + sizeof(struct timer *) + sizeof(uint32_t);
    struct timer_slot *slots = capacity <= UINT32_MAX ? cogo_alloc_apart(capacity * each) : NULL;
    if (!slots)
        return false;
    struct timer **timers = (struct timer **)(slots + capacity);
    uint32_t *places = (uint32_t *)(timers + capacity);
    for (uint32_t i = 0; i < heap->capacity; i++) {
        slots[i] = heap->slots[i];
        timers[i] = heap->timers[i];
        places[i] = heap->places[i];
    }
    cogo_timer_heap_destroy(heap);
    heap->slots = slots;
    heap->timers = timers;
    heap->places = places;
    for (; heap->capacity < capacity; heap->capacity++)
        slots[heap->capacity].ticket = heap->capacity;
    return true;
}

/* Takes the first free ticket, which leaves a hole behind the last timer. */
static struct timer_slot new_timer(struct timer_heap *heap, struct timer *timer, int64_t deadline)
{
    struct timer_slot slot = {deadline, heap->slots[heap->count++].ticket};
    timer->ticket = slot.ticket;
    heap->timers[slot.ticket] = timer;
    return slot;
}

/* The heap grows by one slot. A staged timer that lies there moves to `hole`. */
ALWAYS_INLINE void enter_heap(struct timer_heap *heap, struct timer_slot slot, uint32_t hole)
{
    uint32_t last = heap_size(heap) - 1;
    if (hole != last)
        place(heap, hole, heap->slots[last]);
    place(heap, sift_up(heap, last, slot.deadline), slot);
}

bool cogo_timer_heap_add(struct timer_heap *heap, struct timer *timer, int64_t deadline)
{
    if (heap->count == heap->capacity && !cogo_timer_heap_reserve(heap, 1))
        return false;
    struct timer_slot slot = new_timer(heap, timer, deadline);
    enter_heap(heap, slot, heap->count - 1);
    if (deadline < load_relaxed(&heap->earliest))
        store_relaxed(&heap->earliest, deadline);
    return true;
}

bool cogo_timer_heap_stage(struct timer_heap *heap, struct timer *timer, int64_t deadline,
                           int64_t now)
{
    if (deadline < now + NEAR || heap->staged == MOST_STAGED || heap->count == heap->capacity)
        return cogo_timer_heap_add(heap, timer, deadline);
    struct timer_slot slot = new_timer(heap, timer, deadline);
    place(heap, heap->count - 1, slot);
    if (!heap->staged++ || deadline < heap->staged_earliest) {
        heap->staged_earliest = deadline;
        publish_earliest(heap);
    }
    return true;
}

void cogo_timer_heap_sort_out(struct timer_heap *heap, int64_t now)
{
    if (!heap->staged || heap->staged_earliest > now)
        return;
    heap->staged_earliest = NEVER;
    for (uint32_t index = heap_size(heap); index < heap->count; index++) {
        struct timer_slot slot = heap->slots[index];
        if (slot.deadline > now && slot.deadline - now >= NEAR && slot.deadline - now <= FAR) {
            heap->staged_earliest = earlier(heap->staged_earliest, slot.deadline);
        } else {
            heap->staged--;
            enter_heap(heap, slot, index);
        }
    }
    publish_earliest(heap);
}

static struct timer *free_ticket(struct timer_heap *heap, uint32_t ticket)
{
    heap->slots[heap->count].ticket = ticket;
    return heap->timers[ticket];
}

static NOINLINE struct timer *leave_heap(struct timer_heap *heap, uint32_t index)
{
    uint32_t ticket = heap->slots[index].ticket;
    heap->count--;
    uint32_t size = heap_size(heap);
    struct timer_slot last = heap->slots[size];
    if (index < size)
        place(heap, sift_down(heap, sift_up(heap, index, last.deadline), last.deadline), last);
    if (heap->staged)
        place(heap, size, heap->slots[heap->count]);
    publish_earliest(heap);
    return free_ticket(heap, ticket);
}

struct timer *cogo_timer_heap_remove(struct timer_heap *heap, uint32_t index)
{
    if (index < heap_size(heap))
        return leave_heap(heap, index);
    uint32_t ticket = heap->slots[index].ticket;
    place(heap, index, heap->slots[--heap->count]);
    if (!--heap->staged)
        publish_earliest(heap);
    return free_ticket(heap, ticket);
}

void cogo_timer_heap_destroy(struct timer_heap *heap)
{
    cogo_free_apart(heap->slots);
}
