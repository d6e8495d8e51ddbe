/* Sleeping and yielding. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/interruption.h"
#include "hooks/probe.h"
#include "io/temporary.h"
#include "offload/offload.h"

#include <sched.h>
#include <sys/timerfd.h>
#include <threads.h>
#include <unistd.h>

HOOK_FILE(sleeps);

#define LONG_SLEEP (60 * SECOND)

static int sleep_until(co_task *self, int64_t deadline)
{
    int result = co_sleep_until((co_deadline){deadline});
    if (likely(!is_interruption(self, result)))
        return result;
    if (deadline == 0) /* there was nothing to wait for */
        return 0;
    if (cogo_interrupted_caller(self) != CALLER_UNFAILING)
        return result;
    wait_begin(self, WAIT_SLEEP, NULL, false);
    result = cogo_wait_park(self, deadline);
    return result == -ETIMEDOUT ? 0 : result;
}

/* `left`, unless NULL, receives the rest of a sleep that was cut short. */
static int sleep_for(co_task *self, const struct timespec *span, struct timespec *left)
{
    if (!span)
        return -EFAULT;
    if (!timespec_is_valid(span))
        return -EINVAL;
    int64_t deadline = deadline_after(span);
    int result = sleep_until(self, deadline);
    if (result < 0 && left)
        *left = time_until(deadline);
    return result;
}

HOOK int nanosleep(const struct timespec *span, struct timespec *left)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(nanosleep)(span, left);
    return (int)hook_end(self, sleep_for(self, span, left));
}

HOOK int usleep(useconds_t microseconds)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(usleep)(microseconds);
    struct timespec span = to_timespec(microseconds * MICROSECOND);
    return (int)hook_end(self, sleep_for(self, &span, NULL));
}

HOOK unsigned sleep(unsigned seconds)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(sleep)(seconds);
    struct timespec span = {.tv_sec = seconds};
    if (hook_end(self, sleep_for(self, &span, &span)) == 0)
        return 0;
    return (unsigned)span.tv_sec + (span.tv_nsec > 0 && errno != EINTR);
}

HOOK int thrd_sleep(const struct timespec *span, struct timespec *left)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(thrd_sleep)(span, left);
    if (hook_end(self, sleep_for(self, span, left)) == 0)
        return 0;
    return errno == EINTR ? -1 : -2;
}

struct clock_sleep {
    clockid_t clock;
    int flags;
    struct timespec time;
};

static long sleep_in_libc(void *request)
{
    const struct clock_sleep *sleep = request;
    return -clock_nanosleep(sleep->clock, sleep->flags, &sleep->time, NULL);
}

/* Without a thread the clock is watched, so the time is made absolute. */
static long watch_clock(void *request)
{
    struct clock_sleep *sleep = request;
    struct timespec now;
    if (!timespec_is_valid(&sleep->time) || clock_gettime(sleep->clock, &now))
        return -EINVAL;
    if (!(sleep->flags & TIMER_ABSTIME))
        sleep->time =
            to_timespec(earlier(timespec_ns(&sleep->time), NEVER / 2) + timespec_ns(&now));
    sleep->flags |= TIMER_ABSTIME;
    return timespec_ns(&now) < timespec_ns(&sleep->time) ? JOB_PENDING : 0;
}

static int sleep_on_thread(co_task *self, struct clock_sleep sleep)
{
    struct job job = {JOB_CANCELLABLE_WAIT, .run = sleep_in_libc, .request = &sleep,
                      .size = sizeof sleep, .poll = watch_clock,  .reason = WAIT_SLEEP};
    return (int)cogo_offload_run(self, &job);
}

static long attempt_expiry(struct io_call *call, void *unused)
{
    (void)unused;
    return io_is_ready(call) ? 0 : -EAGAIN;
}

/* Returns 0 to look at the clock again. A timerfd does not take every clock. */
static int sleep_on_timer(co_task *self, struct clock_sleep sleep)
{
    long fd = sys(SYS_timerfd_create, sleep.clock, TFD_CLOEXEC);
    if (fd < 0)
        return sleep_on_thread(self, sleep);
    sys(SYS_timerfd_settime, fd, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = sleep.time});
    long result = cogo_await_temporary(
        fd, &(struct temporary_wait){WAIT_SLEEP, CO_FOREVER, attempt_expiry, NULL});
    if (!result || result == -EINTR || is_interruption(self, result))
        return (int)result;
    return result == -EAGAIN ? 0 : sleep_on_thread(self, sleep);
}

static int sleep_until_wall_time(co_task *self, struct clock_sleep sleep)
{
    for (int result = co_checkpoint();;) {
        struct timespec now;
        clock_gettime(sleep.clock, &now);
        int64_t left = timespec_ns(&sleep.time) - timespec_ns(&now);
        if (result < 0 || left <= 0)
            return left <= 0 ? 0 : result;
        /* The kernel follows a clock that is set meanwhile. Only a long sleep is worth its timer.
         */
        result =
            left > LONG_SLEEP && !clock_is_virtual() ? sleep_on_timer(self, sleep) : co_sleep(left);
    }
}

/* On a clock for which there is no timer, such as one of CPU time. */
static int sleep_on_other_clock(co_task *self, struct clock_sleep sleep, struct timespec *left)
{
    struct timespec began = {0}, now = {0};
    bool reports = left && !(sleep.flags & TIMER_ABSTIME) && timespec_is_valid(&sleep.time) &&
                   !sys(SYS_clock_gettime, sleep.clock, &began);
    int result = sleep_on_thread(self, sleep);
    if (reports && (result == -EINTR || is_interruption(self, result)) &&
        !sys(SYS_clock_gettime, sleep.clock, &now)) {
        int64_t span = timespec_ns(&sleep.time);
        *left = to_timespec(span - earlier(timespec_ns(&now) - timespec_ns(&began), span));
    }
    return result;
}

static int sleep_on_clock(co_task *self, struct clock_sleep sleep, struct timespec *left)
{
    bool steady = sleep.clock == CLOCK_MONOTONIC;
    if (!steady && sleep.clock != CLOCK_REALTIME && sleep.clock != CLOCK_BOOTTIME &&
        sleep.clock != CLOCK_TAI)
        return sleep_on_other_clock(self, sleep, left);
    if (!(sleep.flags & TIMER_ABSTIME))
        return sleep_for(self, &sleep.time, left);
    if (!timespec_is_valid(&sleep.time))
        return -EINVAL;
    if (!steady)
        return sleep_until_wall_time(self, sleep);
    int64_t deadline = timespec_ns(&sleep.time);
    return sleep_until(self, deadline_has_passed(deadline) ? 0 : deadline);
}

HOOK int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                         struct timespec *left)
{
    co_task *self = time ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(clock_nanosleep)(clock, flags, time, left);
    int result = sleep_on_clock(self, (struct clock_sleep){clock, flags, *time}, left);
    hook_unpin(self);
    return -result;
}

THREAD_LOCAL volatile bool cogo_yield_was_hooked;

HOOK int sched_yield(void)
{
    cogo_yield_was_hooked = true;
    co_task *self = hook_begin();
    if (!self)
        return REAL(sched_yield)();
    co_gosched();
    return (int)hook_end(self, 0);
}

HOOK void thrd_yield(void)
{
    sched_yield();
}
