/* The runtime's own view of time: nanoseconds on CLOCK_MONOTONIC. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NEVER INT64_MAX
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline struct timespec to_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / SECOND, .tv_nsec = ns % SECOND};
}

/* The time left, in the form that ppoll and its kin take: NULL for no deadline. */
static inline struct timespec *time_left(int64_t deadline, struct timespec *storage)
{
    if (deadline == NEVER)
        return NULL;
    int64_t now = deadline > 0 ? clock_now() : 0;
    *storage = to_timespec(deadline > now ? deadline - now : 0);
    return storage;
}
