/* The library is built for ucontext, where it makes its system calls through `syscall`. The
 * linker sends those here. */
#include "imitated_time.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>

enum { SECOND = 1000000000, TIMER_SLACK = 50000 };

static _Atomic int64_t elapsed_picoseconds;
static _Atomic int64_t slowdown = 1;
static atomic_int awake;

long real_syscall(long number, ...) __asm__("__real_syscall");
long stretched_syscall(long number, long a, long b, long c, long d, long e,
                       long f) __asm__("__wrap_syscall");

static int64_t to_ns(const struct timespec *time)
{
    return time->tv_sec * SECOND + time->tv_nsec;
}

static struct timespec from_ns(int64_t ns)
{
    return (struct timespec){ns / SECOND, ns % SECOND};
}

static int64_t imitated_now(void)
{
    return SECOND + elapsed_picoseconds / 1000;
}

static int64_t real_now(void)
{
    struct timespec time;
    real_syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
    return to_ns(&time);
}

void imitated_time_start(int workers)
{
    awake = workers;
}

void imitated_time_spend(int64_t ns)
{
    int sharers = awake;
    elapsed_picoseconds += ns * 1000 / (sharers > 0 ? sharers : 1);
}

void imitated_time_calibrate(void)
{
    static int64_t real_before, imitated_before;
    int64_t real = real_now(), imitated = imitated_now();
    if (real_before)
        slowdown = 1 + (real - real_before) / (imitated - imitated_before + 1);
    real_before = real;
    imitated_before = imitated;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_MONOTONIC)
        return (int)real_syscall(SYS_clock_gettime, clock, time);
    *time = from_ns(imitated_now());
    return 0;
}

/* A worker's sleep. While all of them sleep, nothing else would move the clock. */
static long sleep_in_reactor(long number, long *arguments, struct timespec *timeout)
{
    int64_t ns = timeout ? to_ns(timeout) + TIMER_SLACK : 0;
    int64_t deadline = imitated_now() + ns;
    if (timeout)
        *timeout = from_ns(ns * slowdown);
    awake--;
    long result = real_syscall(number, arguments[0], arguments[1], arguments[2], arguments[3],
                               arguments[4], arguments[5]);
    int64_t early = deadline - imitated_now();
    if (!awake++ && !result && early > 0)
        elapsed_picoseconds += early * 1000;
    return result;
}

/* The library has no further use for the times that it passes, so they are changed in place. */
long stretched_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    long arguments[] = {a, b, c, d, e, f};
    if (number == SYS_epoll_pwait && (int)d)
        return sleep_in_reactor(number, arguments, NULL);
    struct timespec *timeout = (struct timespec *)(number == SYS_ppoll ? c : d);
    if ((number == SYS_epoll_pwait2 || number == SYS_ppoll) && (!timeout || to_ns(timeout)))
        return sleep_in_reactor(number, arguments, timeout);
    if (number == SYS_futex && timeout)
        *timeout = from_ns(real_now() + (to_ns(timeout) - imitated_now()) * slowdown);
    if (number == SYS_timerfd_settime) {
        struct timespec *delay = &((struct itimerspec *)c)->it_value;
        *delay = from_ns(to_ns(delay) * slowdown);
    }
    return real_syscall(number, a, b, c, d, e, f);
}
