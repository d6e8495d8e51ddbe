/* Switching, spawning and sleeping. */
#include "workloads.h"

#include <alloca.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 1000, SLEEPS = 20 };

static _Alignas(64) atomic_uint_fast64_t sum;
static _Alignas(64) int yields_each;
static int live_bytes;

static void yielder(int id)
{
    (void)id;
    int done = 0;
    for (int count = yields_each; done < count; done++)
        co_gosched();
    sum += (uint64_t)done;
}

static void time_yields(const char *metric, int tasks, const co_attr *attr, void (*body)(int id))
{
    uint64_t total = (uint64_t)yields_each * (uint64_t)tasks;
    int64_t start = now();
    fan_out(tasks, attr, body);
    check(sum, total);
    report(metric, ns_per(start, total), "ns");
}

void bench_yield2(int each)
{
    yields_each = each;
    time_yields("yield", 2, NULL, yielder);
}

void bench_yield1000(int each)
{
    yields_each = each;
    time_yields("yield", 1000, NULL, yielder);
}

static void deep_yielder(int id)
{
    size_t size = (size_t)live_bytes;
    volatile char *frame = alloca(size);
    for (size_t i = 0; i < size; i++)
        frame[i] = (char)(id + i);
    yielder(id);
    for (size_t i = 0; i < size; i++)
        check((uint8_t)frame[i], (uint8_t)(id + i));
}

/* Two tasks take turns on one shared stack, so each switch copies one out and the other in. */
void bench_shared_switch(int bytes)
{
    live_bytes = bytes;
    yields_each = 500000 / (1 + bytes / 2048);
    time_yields("shared_switch", 2, &(co_attr){.shared_stack = true, .worker = CO_WORKER(0)},
                deep_yielder);
}

static void *count_one(void *group)
{
    sum++;
    co_waitgroup_done(group);
    return NULL;
}

void bench_spawn(int tasks)
{
    co_waitgroup group = {0};
    int64_t start = now();
    for (int left = tasks; left > 0; left -= BATCH) {
        int batch = left < BATCH ? left : BATCH;
        co_waitgroup_add(&group, batch);
        for (int i = 0; i < batch; i++)
            must(co_go(count_one, &group), "co_go");
        wait_for(&group);
    }
    check(sum, (uint64_t)tasks);
    report("spawn", ns_per(start, (uint64_t)tasks), "ns");
}

void bench_spawn_counted(int tasks)
{
    double before = syscalls_so_far(syscall_counter);
    bench_spawn(tasks);
    report("syscalls", (syscalls_so_far(syscall_counter) - before) * 1000 / tasks, "calls/1000");
}

struct node {
    co_chan *parent;
    uint64_t first, size;
};

static void *skynet_node(void *argument)
{
    const struct node node = *(struct node *)argument;
    uint64_t total = node.first;
    if (node.size > 1) {
        co_chan *results = new_word_chan(10);
        struct node children[10];
        for (uint64_t i = 0; i < 10; i++) {
            children[i] = (struct node){results, node.first + i * (node.size / 10), node.size / 10};
            must(co_go(skynet_node, &children[i]), "co_go");
        }
        total = 0;
        for (int i = 0; i < 10; i++)
            total += receive_word(results);
        co_chan_release(results);
    }
    send_word(node.parent, total);
    return NULL;
}

void bench_skynet(int leaves)
{
    int64_t start = now();
    struct node root = {new_word_chan(1), 0, (uint64_t)leaves};
    must(co_go(skynet_node, &root), "co_go");
    check(receive_word(root.parent), root.size * (root.size - 1) / 2);
    report("skynet", ns_per(start, 1000000), "ms");
    report("skynet_peak", status_bytes(getpid(), "VmHWM:") / (1 << 20), "MiB");
}

static int64_t *lateness;

static void sleeper(int id)
{
    uint64_t seed = (uint64_t)id + 1, done = 0;
    for (; done < SLEEPS; done++) {
        int64_t duration = CO_MS(1 + next_random(&seed) % 50), start = co_now();
        must(co_sleep(duration), "co_sleep");
        int64_t late = co_now() - start - duration;
        if (late < 0)
            die("a sleep ended early");
        lateness[(size_t)id * SLEEPS + done] = late;
    }
    sum += done;
}

void bench_timers(int tasks)
{
    size_t sleeps = (size_t)tasks * SLEEPS;
    lateness = allocate(sleeps, sizeof *lateness);
    int64_t cpu = cpu_now();
    fan_out(tasks, NULL, sleeper);
    cpu = cpu_now() - cpu;
    check(sum, sleeps);
    report_percentiles("timers", lateness, sleeps);
    report("timers", (double)cpu / (double)sleeps, "ns");
    free(lateness);
}

static _Atomic int sleeps_left;

static void sleep_briefly(int id)
{
    for (uint64_t seed = (uint64_t)id + 1; sleeps_left-- > 0;)
        must(co_sleep(CO_US(1 + next_random(&seed) % 1000)), "co_sleep");
}

/* Timers so thick that one is always due, so that no worker sleeps. */
void bench_sleeps(int count)
{
    sleeps_left = count;
    int64_t cpu = cpu_now();
    fan_out(1000, NULL, sleep_briefly);
    report("sleeps", (double)(cpu_now() - cpu) / count, "ns");
}

static void *compute_in_steps(void *unused)
{
    for (uint64_t seed = 1; !co_checkpoint(); seed++)
        sum += compute_steps(seed, 500);
    return unused;
}

/* How long a sleep of 1 ms takes beside tasks of a lower class, which must still advance. */
void bench_priority(int tasks)
{
    enum { SAMPLES = 300 };
    const co_attr lower = {.priority = CO_PRIORITY_BACKGROUND};
    int64_t took[SAMPLES];
    for (int i = 0; i < tasks; i++)
        must(co_spawn(NULL, &lower, compute_in_steps, NULL), "co_spawn");
    for (int i = 0; i < SAMPLES; i++) {
        int64_t start = now();
        must(co_sleep(CO_MS(1)), "co_sleep");
        took[i] = now() - start;
    }
    check(sum > 0, true);
    report_percentiles("sleep", took, SAMPLES);
}
