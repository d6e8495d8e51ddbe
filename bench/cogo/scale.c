/* Many tasks at once: what they take, what they cost, and what comes back afterwards. */
#include "workloads.h"

#include <unistd.h>

static const co_attr on_shared_stack = {.shared_stack = true};

/* Tasks go through the gates in turn, and count themselves in `arrived` before each. */
static co_chan *gates[3];
static co_waitgroup arrived;

static void stop_at(int gate)
{
    co_waitgroup_done(&arrived);
    receive_word(gates[gate]);
}

/* Spawns the tasks, waits until all have come to the first gate, and returns the bytes taken. */
static double gather(int tasks, const co_attr *attr, co_fn body)
{
    for (int gate = 0; gate < 3; gate++)
        gates[gate] = new_word_chan(0);
    double before = footprint(getpid());
    co_waitgroup_add(&arrived, tasks);
    for (intptr_t id = 0; id < tasks; id++)
        must(co_spawn(NULL, attr, body, (void *)id), "co_spawn");
    wait_for(&arrived);
    return footprint(getpid()) - before;
}

/* Lets all tasks through a gate one by one, and waits until they have come to the next. */
static void open_gate(int gate, int tasks)
{
    co_waitgroup_add(&arrived, tasks);
    for (int i = 0; i < tasks; i++)
        send_word(gates[gate], 0);
    wait_for(&arrived);
}

static void *park(void *unused)
{
    stop_at(0);
    return unused;
}

void bench_parked(int tasks)
{
    report("parked", gather(tasks, NULL, park) / tasks, "B");
}

void bench_parked_shared(int tasks)
{
    report("parked", gather(tasks, &on_shared_stack, park) / tasks, "B");
}

static int64_t first_alarm, alarm_span;

static void *crowd_member(void *id)
{
    stop_at(0);
    stop_at(1);
    uint64_t seed = (uintptr_t)id;
    next_random(&seed);
    co_deadline alarm = {first_alarm + (int64_t)(next_random(&seed) % (uint64_t)alarm_span)};
    if (co_now() >= alarm.ns)
        die("the timers were not all set before the first was due");
    must(co_sleep_until(alarm), "co_sleep_until");
    stop_at(2);
    return NULL;
}

static void report_cpu(const char *metric, int64_t start, int tasks)
{
    report(metric, (double)(cpu_now() - start) / tasks, "ns");
}

/* The CPU time per task of three steps, each of which ends with all tasks parked again: spawning,
 * waking, and waking again to set timers that are all pending at once and fire in random order. */
static void crowd(int tasks, const co_attr *attr)
{
    int64_t cpu = cpu_now(), start = now();
    report("parked", gather(tasks, attr, crowd_member) / tasks, "B");
    report_cpu("spawn", cpu, tasks);

    cpu = cpu_now();
    open_gate(0, tasks);
    report_cpu("wake", cpu, tasks);

    /* Setting the timers takes less than both steps above did. They then fall due faster than they
     * can be served, so that no worker sleeps between them. */
    first_alarm = now() + 3 * (now() - start) + CO_MS(500);
    alarm_span = 10 * (int64_t)tasks;
    cpu = cpu_now();
    open_gate(1, tasks);
    report_cpu("timer", cpu, tasks);
}

void bench_crowd(int tasks)
{
    crowd(tasks, NULL);
}

void bench_crowd_shared(int tasks)
{
    crowd(tasks, &on_shared_stack);
}

static void *use_stack(void *unused)
{
    volatile char frame[16 << 10];
    for (size_t i = 0; i < sizeof frame; i += 1024)
        frame[i] = 1;
    stop_at(0);
    co_waitgroup_done(&arrived);
    return unused;
}

/* How much of what a burst of tasks took is back with the system 10 seconds after they end. */
void bench_burst(int tasks)
{
    double before = footprint(getpid()), taken = gather(tasks, NULL, use_stack);
    open_gate(0, tasks);
    must(co_sleep(CO_SEC(10)), "co_sleep");
    report("returned", 100 * (1 - (footprint(getpid()) - before) / taken), "%");
}
