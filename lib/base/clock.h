/* The runtime's own view of time: nanoseconds on CLOCK_MONOTONIC. On the thread that runs a
 * simulation it is virtual, and so must not be given to the kernel as an absolute time. */
#pragma once

#include "arch/compiler.h"

#include <time.h>

#define NEVER INT64_MAX
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define VIRTUAL_START (1000 * SECOND)

/* Set while any thread has replaced its clock. Only that thread needs to see it. */
extern HIDDEN _Atomic bool cogo_clock_may_be_virtual;

/* Gives the calling thread another clock, or for NULL the real one. One thread at a time. */
void cogo_clock_replace(int64_t (*clock)(void));
COLD bool cogo_clock_is_replaced(void);
COLD int64_t cogo_clock_virtual(void);
/* The kernel's time, on any thread. */
int64_t cogo_clock_real(void);

static inline bool clock_is_virtual(void)
{
    return unlikely(load_relaxed(&cogo_clock_may_be_virtual)) && cogo_clock_is_replaced();
}

static inline int64_t clock_now(void)
{
    if (clock_is_virtual())
        return cogo_clock_virtual();
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* The moment on the kernel's clock that is as far ahead as `deadline` is. */
static inline int64_t real_deadline(int64_t deadline)
{
    if (!clock_is_virtual() || deadline == NEVER || deadline <= 0)
        return deadline;
    int64_t now = cogo_clock_real();
    return now + earlier(deadline - clock_now(), NEVER - now);
}

/* A coarse time that costs one load, for dumps to tell how long a wait has lasted. The monitor and
 * the workers that wake keep it fresh. Its unit is 17 ms, and it wraps after two years. */
enum { STAMP_SHIFT = 24 };
extern HIDDEN _Atomic uint32_t cogo_clock_stamp;

static inline uint32_t to_stamp(int64_t now)
{
    return (uint32_t)(now >> STAMP_SHIFT);
}

static inline void clock_refresh_stamp(int64_t now)
{
    if (load_relaxed(&cogo_clock_stamp) != to_stamp(now))
        store_relaxed(&cogo_clock_stamp, to_stamp(now));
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
