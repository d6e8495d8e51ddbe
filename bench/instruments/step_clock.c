/* A monotonic clock that advances by a microsecond at each reading. The scheduler does its upkeep
 * by the clock, so on the real one a count of its work would depend on how slowly the instrumented
 * program ran. It is loaded after libcogo, whose hook of clock_gettime then calls it. */
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static _Atomic int64_t microseconds = 1000000;

int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_MONOTONIC)
        return (int)syscall(SYS_clock_gettime, clock, time);
    int64_t reading = microseconds++;
    *time = (struct timespec){reading / 1000000, reading % 1000000 * 1000};
    return 0;
}
