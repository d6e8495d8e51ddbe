/* Usage: bench-cogo WORKLOAD WORKERS [SIZE]. Every setting but the worker count is the default. */
#include "workloads.h"

#include <stdio.h>
#include <unistd.h>

static const struct entry {
    const char *name;
    workload *run;
    int size;
    const char *size_is;
} entries[] = {
    {"yield2", bench_yield2, 1000000, "yields by each task"},
    {"yield1000", bench_yield1000, 2000, "yields by each task"},
    {"spawn", bench_spawn, 1000000, "tasks"},
    {"spawn_counted", bench_spawn_counted, 1000000, "tasks"},
    {"skynet", bench_skynet, 1000000, "leaves, a power of ten"},
    {"pingpong", bench_pingpong, 1000000, "round trips"},
    {"mpmc", bench_mpmc, 1000000, "items from each sender"},
    {"mutex", bench_mutex, 50000, "locks by each task"},
    {"timers", bench_timers, 10000, "tasks"},
    {"sleeps", bench_sleeps, 1000000, "sleeps among 1,000 tasks"},
    {"priority", bench_priority, 200, "background tasks"},
    {"select", bench_select, 250000, "items from each sender"},
    {"handover_mutex", bench_handover_mutex, 100, "uses of each mutex on each worker"},
    {"handover_chan", bench_handover_chan, 100, "uses of each channel on each worker"},
    {"cancel", bench_cancel, 100000, "tasks"},
    {"timeouts", bench_timeouts, 10000, "tasks"},
    {"generator", bench_generator, 10000000, "items"},
    {"forkjoin", bench_forkjoin, 14, "levels"},
    {"pipeline", bench_pipeline, 10, "microseconds an item in each stage"},
    {"sort", bench_sort, 2000000, "keys"},
    {"shared_switch", bench_shared_switch, 256, "live bytes"},
    {"wake", bench_wake, 2000, "wake-ups"},
    {"hooks", bench_hooks, 200, "batches"},
    {"parked", bench_parked, 100000, "tasks"},
    {"parked_shared", bench_parked_shared, 100000, "tasks"},
    {"parked_hooked", bench_parked_hooked, 100000, "tasks"},
    {"identities", bench_identities, 2000, "tasks"},
    {"threads", bench_threads, 2000, "threads"},
    {"identity_burst", bench_identity_burst, 10000, "tasks"},
    {"crowd", bench_crowd, 100000, "tasks"},
    {"crowd_shared", bench_crowd_shared, 1000000, "tasks"},
    {"burst", bench_burst, 10000, "tasks"},
    {"http", bench_http, 1, "unused; under load"},
    {"http_hooks", bench_http_hooks, 1, "unused; under load"},
    {"http_deadlines", bench_http_deadlines, 60, "seconds for each call; under load"},
    {"proxy", bench_proxy, 1, "unused; under load -u"},
    {"fanout", bench_fanout, 60, "seconds for each request; under load -u"},
    {"http_busy", bench_http_busy, 4, "CPU-bound tasks; under load"},
    {"http_hogs", bench_http_hogs, 4, "CPU-bound tasks; under load"},
};

enum { ENTRIES = sizeof entries / sizeof *entries };

int syscall_counter = -1;

static void (*fan_body)(int id);
static co_waitgroup fan_group;

static void *fan_task(void *id)
{
    fan_body((int)(intptr_t)id);
    co_waitgroup_done(&fan_group);
    return NULL;
}

void fan_out(int count, const co_attr *attr, void (*body)(int id))
{
    fan_body = body;
    co_waitgroup_add(&fan_group, count);
    for (intptr_t id = 0; id < count; id++)
        must(co_spawn(NULL, attr, fan_task, (void *)id), "co_spawn");
    wait_for(&fan_group);
}

static void *run(void *argument)
{
    const struct entry *entry = argument;
    entry->run(entry->size);
    return NULL;
}

static struct entry find(int argc, char **argv)
{
    for (int i = 0; i < ENTRIES && (argc == 3 || argc == 4); i++)
        if (!strcmp(argv[1], entries[i].name))
            return entries[i];
    for (int i = 0; i < ENTRIES; i++)
        fprintf(stderr, "  %-14s %8d %s\n", entries[i].name, entries[i].size, entries[i].size_is);
    die("usage: %s WORKLOAD WORKERS [SIZE], with a workload from above", argv[0]);
}

int main(int argc, char **argv)
{
    struct entry entry = find(argc, argv);
    if (argc == 4 && !(entry.size = parse_count(argv[3], "SIZE")))
        die("SIZE must be above 0");
    if (entry.run == bench_spawn_counted)
        syscall_counter = count_syscalls(false);
    co_task *task;
    must(co_start(&(co_config){.workers = parse_count(argv[2], "WORKERS")}), "co_start");
    must(co_spawn(&task, &(co_attr){.name = entry.name}, run, &entry), "co_spawn");
    must(co_join(task, NULL, CO_FOREVER), "co_join");
    return 0;
}
