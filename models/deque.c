/* Each item leaves the deque exactly once, and its taker sees what was written before the push. */
#include "explorer.h"

enum { ITEMS = 4 };

static struct deque deque;
static struct item {
    _Atomic bool filled;
    int pushed, taken;
} items[ITEMS];

static void set_up(void)
{
    cogo_deque_init(&deque, 2);
}

static void push(int index)
{
    items[index].pushed++;
    store_relaxed(&items[index].filled, true);
    deque_push(&deque, &items[index]);
}

static void set_up_grown(void)
{
    set_up();
    for (int i = 0; i < 3; i++)
        push(i);
}

/* Only the slots that the thief can reach, since a store buffer has little room. */
void cogo_discard(void *start, size_t size)
{
    (void)size;
    _Atomic(void *) *slots = start;
    for (int i = 0; i < 2; i++)
        store_relaxed(&slots[i], NULL);
}

static bool take(struct item *item)
{
    if (item) {
        model_assert(!item->taken++, "an item is taken twice");
        model_assert(load_relaxed(&item->filled), "an item is taken before it is complete");
    }
    return item;
}

static void push_and_pop(void)
{
    push(0);
    push(1);
    take(deque_pop(&deque));
    take(deque_pop(&deque));
}

static void wrap_and_grow(void)
{
    for (int i = 0; i < ITEMS; i++)
        push(i);
    take(deque_pop(&deque));
}

static void shrink_and_push(void)
{
    while (take(deque_pop(&deque)))
        continue;
    cogo_deque_shrink(&deque);
    push(3);
}

static void steal(void)
{
    take(cogo_deque_steal(&deque));
}

static void steal_twice(void)
{
    steal();
    steal();
}

static void at_rest(void)
{
    while (take(deque_pop(&deque)))
        continue;
    for (int i = 0; i < ITEMS; i++)
        model_assert(items[i].taken == items[i].pushed, "an item is lost");
}

const struct scenario model_scenarios[] = {
    {"last-item", set_up, {push_and_pop, steal, steal}, at_rest},
    {"growth", set_up, {wrap_and_grow, steal_twice}, at_rest},
    {"shrinking", set_up_grown, {shrink_and_push, steal_twice}, at_rest},
    {0},
};
