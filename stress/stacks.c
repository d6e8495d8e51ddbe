/* Shared and private stacks in one tree of tasks. Every frame keeps its bytes across waits at any
 * depth, and a shared-stack task keeps its worker. Now and then a task hogs its worker. */
#include "stress.h"

enum { WORDS = 40, LEVELS = 4, CHILDREN = 3 };

struct node {
    uint64_t random;
    int level;
    bool shared;
    int worker;
};

static void *grow(void *arg);

static long spawn_children(struct node *node)
{
    co_task *children[CHILDREN];
    for (int i = 0; i < CHILDREN; i++) {
        struct node *child = malloc(sizeof *child);
        *child = (struct node){(uint64_t)AS_NUMBER(random_seed(&node->random)), node->level + 1,
                               random_below(&node->random, 2), 0};
        co_attr attr = {.shared_stack = child->shared,
                        .stack_size = (size_t)128 << (10 + random_below(&node->random, 3))};
        CHECK_EQUAL(co_spawn(&children[i], &attr, grow, child), 0);
    }
    long total = 0;
    for (int i = 0; i < CHILDREN; i++)
        total += stress_join(children[i]);
    return total;
}

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) static long descend(struct node *node, uint64_t depth)
{
    volatile uint64_t words[WORDS];
    uint64_t pattern = random_below(&node->random, INT32_MAX);
    for (int i = 0; i < WORDS; i++)
        words[i] = pattern + (uint64_t)i;
    random_pause(&node->random);
    if (!random_below(&node->random, 3000))
        for (int64_t until = co_now() + CO_MS(12); co_now() < until;)
            continue;
    long total = 1;
    if (depth)
        total = descend(node, depth - 1);
    else if (node->level < LEVELS)
        total += spawn_children(node);
    random_pause(&node->random);
    for (int i = 0; i < WORDS; i++)
        CHECK_EQUAL(words[i], pattern + (uint64_t)i);
    CHECK(!node->shared || co_worker_index() == node->worker);
    return total;
}

static void *grow(void *arg)
{
    struct node *node = arg;
    node->worker = co_worker_index();
    long total = descend(node, random_below(&node->random, 12));
    free(node);
    return AS_POINTER(total);
}

void stress_round(uint64_t *random)
{
    struct node root = {.random = (uint64_t)AS_NUMBER(random_seed(random))};
    CHECK_EQUAL(spawn_children(&root), 3 + 9 + 27 + 81);
}
