/* The clocks, which in a simulation show its virtual time. */
#include "hooks/allocator.h"

#include <sys/time.h>

HOOK_FILE(clocks);

/* A simulation starts at midnight UTC on 1 January 2000. */
#define WALL_OFFSET (946684800 * SECOND - VIRTUAL_START)

static struct timespec virtual_wall_time(void)
{
    return to_timespec(earlier(cogo_clock_virtual(), NEVER - WALL_OFFSET) + WALL_OFFSET);
}

static COLD int read_virtual_clock(clockid_t clock, struct timespec *time)
{
    switch (clock) {
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_BOOTTIME:
        *time = to_timespec(cogo_clock_virtual());
        return 0;
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_TAI:
        *time = virtual_wall_time();
        return 0;
    default:
        return REAL(clock_gettime)(clock, time);
    }
}

/* An allocator reads the clock at odd moments, which must not move a simulation on. */
ALWAYS_INLINE bool sees_virtual_time(void)
{
    return clock_is_virtual() && !cogo_is_allocator_code(__builtin_return_address(0));
}

REPLACEABLE_HOOK int clock_gettime(clockid_t clock, struct timespec *time)
{
    return sees_virtual_time() ? read_virtual_clock(clock, time) : REAL(clock_gettime)(clock, time);
}

HOOK int timespec_get(struct timespec *time, int base)
{
    if (!sees_virtual_time() || base != TIME_UTC)
        return REAL(timespec_get)(time, base);
    *time = virtual_wall_time();
    return base;
}

HOOK time_t time(time_t *result)
{
    if (!sees_virtual_time())
        return REAL(time)(result);
    time_t seconds = virtual_wall_time().tv_sec;
    if (result)
        *result = seconds;
    return seconds;
}

HOOK int gettimeofday(struct timeval *restrict time, void *restrict zone)
{
    int result = REAL(gettimeofday)(time, zone);
    /* libc declares that it is not NULL, but allows it. */
    struct timeval *volatile wanted = time;
    if (sees_virtual_time() && wanted) {
        struct timespec now = virtual_wall_time();
        *time = (struct timeval){now.tv_sec, now.tv_nsec / MICROSECOND};
    }
    return result;
}
