#include "measure.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1);
}

void skip(const char *why)
{
    fprintf(stderr, "%s\n", why);
    _exit(77);
}

long sys(long result, const char *call)
{
    if (result < 0)
        die("%s: %s", call, strerror(errno));
    return result;
}

void check(uint64_t got, uint64_t want)
{
    if (got != want)
        die("bad checksum: %" PRIu64 ", not %" PRIu64, got, want);
}

void report(const char *metric, double value, const char *unit)
{
    printf("%s %.4f %s\n", metric, value, unit);
    fflush(stdout);
}

static int ascending(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

int64_t percentile(int64_t *samples, size_t count, int percent)
{
    if (!count)
        die("no samples");
    qsort(samples, count, sizeof *samples, ascending);
    return samples[count * (size_t)percent / 100];
}

void report_percentiles(const char *metric, int64_t *samples, size_t count)
{
    static const int percents[] = {50, 99};
    for (size_t i = 0; i < sizeof percents / sizeof *percents; i++) {
        char name[64];
        snprintf(name, sizeof name, "%s_p%d", metric, percents[i]);
        report(name, (double)percentile(samples, count, percents[i]) / 1e3, "us");
    }
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        die("out of memory");
    return memory;
}

int parse_count(const char *text, const char *name)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > INT_MAX)
        die("%s must be a whole number, not '%s'", name, text);
    return (int)value;
}

long allow_descriptors(void)
{
    struct rlimit limit;
    sys(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
    limit.rlim_cur = limit.rlim_max;
    sys(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
    return (long)limit.rlim_cur;
}

int64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    sys(clock_gettime(clock, &time), "clock_gettime");
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

int64_t now(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

int64_t cpu_now(void)
{
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

double ns_per(int64_t start, uint64_t count)
{
    return (double)(now() - start) / (double)count;
}

void spin_until(int64_t moment)
{
    while (now() < moment)
        continue;
}

double status_bytes(pid_t pid, const char *key)
{
    char path[32], line[256];
    snprintf(path, sizeof path, "/proc/%d/status", (int)pid);
    FILE *status = fopen(path, "re");
    while (status && fgets(line, sizeof line, status)) {
        if (!strncmp(line, key, strlen(key))) {
            fclose(status);
            return strtod(line + strlen(key), NULL) * 1024;
        }
    }
    die("%s has no %s", path, key);
}

double footprint(pid_t pid)
{
    return status_bytes(pid, "VmRSS:") + status_bytes(pid, "VmPTE:");
}

int count_syscalls(bool in_programs)
{
    struct perf_event_attr event = {.type = PERF_TYPE_TRACEPOINT,
                                    .size = sizeof event,
                                    .inherit = 1,
                                    .disabled = in_programs,
                                    .enable_on_exec = in_programs};
    long counter = -1;
    FILE *id = fopen("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", "re");
    if (id && fscanf(id, "%llu", &event.config) == 1)
        counter = syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (counter < 0)
        skip("counting system calls needs the right to read /sys/kernel/tracing and to trace");
    fclose(id);
    return (int)counter;
}

double syscalls_so_far(int counter)
{
    uint64_t count;
    sys(read(counter, &count, sizeof count), "reading the counter");
    return (double)count;
}
