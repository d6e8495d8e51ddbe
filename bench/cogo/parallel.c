/* Tasks that do real work, so that a second core must help. */
#include "workloads.h"

#include <stdlib.h>

struct fork {
    int levels;
    uint64_t index, leaves;
};

/* A binary tree: each node spawns one half and runs the other. A leaf computes for some 20 us. */
static void *fork_node(void *argument)
{
    struct fork *node = argument;
    if (!node->levels) {
        node->leaves = compute_steps(node->index, 10000);
        return NULL;
    }
    co_task *other;
    struct fork left = {node->levels - 1, node->index * 2, 0};
    struct fork right = {node->levels - 1, node->index * 2 + 1, 0};
    must(co_spawn(&other, NULL, fork_node, &left), "co_spawn");
    fork_node(&right);
    must(co_join(other, NULL, CO_FOREVER), "co_join");
    node->leaves = left.leaves + right.leaves;
    return NULL;
}

void bench_forkjoin(int levels)
{
    if (levels > 40)
        die("forkjoin takes at most 40 levels");
    struct fork root = {.levels = levels};
    int64_t start = now();
    fork_node(&root);
    check(root.leaves, UINT64_C(1) << levels);
    report("forkjoin", ns_per(start, 1000000), "ms");
}

enum { STAGES = 4, STAGE_BUFFER = 64, WORK_US = 50000 };

static co_chan *links[STAGES + 1];
static int steps_an_item;
static uint64_t items;

/* The tasks after the stages are the source, and the sink, which checks the order of the items. */
static void run_stage(int id)
{
    for (uint64_t i = 0, count = items; i < count; i++) {
        if (id < STAGES) {
            uint64_t item = receive_word(links[id]);
            send_word(links[id + 1], item + compute_steps(item, steps_an_item));
        } else if (id == STAGES) {
            send_word(links[0], i);
        } else {
            check(receive_word(links[STAGES]), i + STAGES);
        }
    }
}

void bench_pipeline(int microseconds)
{
    if (microseconds > WORK_US)
        die("pipeline takes at most %d microseconds", WORK_US);
    steps_an_item = 500 * microseconds;
    items = (uint64_t)(WORK_US / microseconds);
    for (int i = 0; i <= STAGES; i++)
        links[i] = new_word_chan(STAGE_BUFFER);
    int64_t start = now();
    fan_out(STAGES + 2, NULL, run_stage);
    report("pipeline", ns_per(start, 1000 * items), "us");
}

enum { SORT_ALONE = 2048 };

struct range {
    uint32_t *keys;
    size_t count;
};

/* Hoare's partition. Returns the size of the lower part, which is neither none nor all. */
static size_t partition(uint32_t *keys, size_t count)
{
    uint32_t pivot = keys[(count - 1) / 2];
    for (size_t low = 0, high = count - 1;; low++, high--) {
        while (keys[low] < pivot)
            low++;
        while (keys[high] > pivot)
            high--;
        if (low >= high)
            return high + 1;
        uint32_t key = keys[low];
        keys[low] = keys[high];
        keys[high] = key;
    }
}

static void sort_alone(uint32_t *keys, size_t count)
{
    if (count < 2)
        return;
    size_t lower = partition(keys, count);
    sort_alone(keys, lower);
    sort_alone(keys + lower, count - lower);
}

/* Quicksort, which spawns a task for the lower part of each large range. */
static void *sort_range(void *argument)
{
    const struct range all = *(struct range *)argument;
    if (all.count <= SORT_ALONE) {
        sort_alone(all.keys, all.count);
        return NULL;
    }
    co_task *other;
    struct range lower = {all.keys, partition(all.keys, all.count)};
    struct range upper = {all.keys + lower.count, all.count - lower.count};
    must(co_spawn(&other, NULL, sort_range, &lower), "co_spawn");
    sort_range(&upper);
    must(co_join(other, NULL, CO_FOREVER), "co_join");
    return NULL;
}

void bench_sort(int count)
{
    struct range all = {allocate((size_t)count, sizeof *all.keys), (size_t)count};
    uint64_t seed = 1, sum = 0;
    for (size_t i = 0; i < all.count; i++) {
        all.keys[i] = (uint32_t)next_random(&seed);
        sum += all.keys[i];
    }
    int64_t start = now();
    sort_range(&all);
    double elapsed = ns_per(start, 1000000);
    for (size_t i = 0; i < all.count; i++) {
        check(i == 0 || all.keys[i - 1] <= all.keys[i], true);
        sum -= all.keys[i];
    }
    check(sum, 0);
    report("sort", elapsed, "ms");
    free(all.keys);
}
