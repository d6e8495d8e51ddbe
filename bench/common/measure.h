/* What the C and C++ benchmark programs share. Each prints "METRIC VALUE UNIT" lines, and exits
 * with a message if its result is wrong. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);

/* Exits with 77, which tells the driver that this machine cannot run the workload. */
__attribute__((noreturn)) void skip(const char *why);

/* Dies with errno's message if a libc call's result is negative, and otherwise returns it. */
long sys(long result, const char *call);

void check(uint64_t got, uint64_t want);
void report(const char *metric, double value, const char *unit);

/* Sorts the samples. */
int64_t percentile(int64_t *samples, size_t count, int percent);

/* Reports METRIC_p50 and METRIC_p99 of samples in nanoseconds. */
void report_percentiles(const char *metric, int64_t *samples, size_t count);

/* Zeroed memory. */
void *allocate(size_t count, size_t size);

/* A whole number from 0 to INT_MAX. `name` is for the message. */
int parse_count(const char *text, const char *name);

/* Raises this process's soft limit on descriptors to the hard one, and returns it. */
long allow_descriptors(void);

int64_t clock_ns(clockid_t clock);
int64_t now(void);
int64_t cpu_now(void);
double ns_per(int64_t start, uint64_t count);
void spin_until(int64_t moment);

/* A field of /proc/PID/status, such as "VmHWM:", in bytes. */
double status_bytes(pid_t pid, const char *key);

/* A process's resident memory and page tables, in bytes. */
double footprint(pid_t pid);

/* Opens a counter of system calls, or skips. It counts the calling thread and those that it goes
 * on to start; with `in_programs`, only the programs that it goes on to run. */
int count_syscalls(bool in_programs);
double syscalls_so_far(int counter);

/* The generator that every runtime's workloads use, so that their checksums agree. */
static inline uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 33;
}

/* Work that no compiler can shorten, at about 500 steps a microsecond. Returns 1. */
static inline uint64_t compute_steps(uint64_t seed, int steps)
{
    uint64_t state = seed + 1;
    for (int i = 0; i < steps; i++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    return state != 0;
}

#ifdef __cplusplus
}
#endif

#endif
