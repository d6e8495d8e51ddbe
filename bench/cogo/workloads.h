/* cogo's side of the benchmarks. Each workload runs in a task and reports its own figures; those
 * that Go has too are defined by peers/go. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include "../common/measure.h"

#include <cogo.h>

#include <string.h>

/* Dies with the message if a co_* call's result is an error, and otherwise returns it. */
static inline long must(long result, const char *call)
{
    if (result < 0)
        die("%s: %s", call, strerror((int)-result));
    return result;
}

static inline void send_word(co_chan *chan, uint64_t word)
{
    must(co_chan_send(chan, &word, CO_FOREVER), "co_chan_send");
}

static inline uint64_t receive_word(co_chan *chan)
{
    uint64_t word;
    must(co_chan_recv(chan, &word, CO_FOREVER), "co_chan_recv");
    return word;
}

static inline void wait_for(co_waitgroup *group)
{
    must(co_waitgroup_wait(group, CO_FOREVER), "co_waitgroup_wait");
}

static inline co_chan *new_word_chan(size_t capacity)
{
    co_chan *chan = co_chan_new(sizeof(uint64_t), capacity);
    if (!chan)
        die("co_chan_new: out of memory");
    return chan;
}

/* Runs body(0) to body(count - 1) as tasks and waits for them. One call at a time. */
void fan_out(int count, const co_attr *attr, void (*body)(int id));

/* The counter that main opened before the workers started, for the workloads that ask for one. */
extern int syscall_counter;

/* The argument is SIZE from the command line, or the workload's default. */
typedef void workload(int size);

/* tasks.c */
workload bench_yield2, bench_yield1000, bench_shared_switch, bench_spawn, bench_spawn_counted,
    bench_skynet, bench_timers, bench_sleeps, bench_priority;
/* handover.c */
workload bench_handover_mutex, bench_handover_chan, bench_cancel, bench_timeouts;
/* identities.c */
workload bench_parked_hooked, bench_identities, bench_threads, bench_identity_burst;
/* parallel.c */
workload bench_forkjoin, bench_pipeline, bench_sort;
/* sync.c */
workload bench_pingpong, bench_mpmc, bench_mutex, bench_select, bench_generator, bench_wake;
/* hooks.c */
workload bench_hooks;
/* server.c */
workload bench_http, bench_http_hooks, bench_http_deadlines, bench_proxy, bench_fanout,
    bench_http_busy, bench_http_hogs;
/* scale.c */
workload bench_parked, bench_parked_shared, bench_crowd, bench_crowd_shared, bench_burst;

#endif
