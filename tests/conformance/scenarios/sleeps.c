/* Every way to sleep or yield. */
#include "../harness.h"

#include <sched.h>
#include <sys/select.h>
#include <threads.h>

enum { SPAN_MS = 10, WAYS = 9 };

static const struct timespec span = {0, SPAN_MS * 1000000L};

static int sleep_until_later(clockid_t clock)
{
    struct timespec moment;
    clock_gettime(clock, &moment);
    moment.tv_nsec += span.tv_nsec;
    moment.tv_sec += moment.tv_nsec / 1000000000;
    moment.tv_nsec %= 1000000000;
    return clock_nanosleep(clock, TIMER_ABSTIME, &moment, NULL);
}

static int sleep_by(int way)
{
    switch (way % WAYS) {
    case 0:
        return usleep(SPAN_MS * 1000);
    case 1:
        return nanosleep(&span, NULL);
    case 2:
        return clock_nanosleep(CLOCK_REALTIME, 0, &span, NULL);
    case 3:
        return sleep_until_later(CLOCK_MONOTONIC);
    case 4:
        return sleep_until_later(CLOCK_REALTIME);
    case 5:
        return sleep_until_later(CLOCK_BOOTTIME);
    case 6:
        return thrd_sleep(&span, NULL);
    case 7:
        return select(0, NULL, NULL, NULL, &(struct timeval){0, SPAN_MS * 1000L});
    default:
        return poll(NULL, 0, SPAN_MS);
    }
}

static void sleep_in_full(void *way)
{
    double start = now_ms();
    CHECK(sleep_by(AS_INT(way)) == 0 && now_ms() - start >= SPAN_MS);
}

SCENARIO(sleeps_overlap_and_never_end_early)
{
    for (int way = 0; way < WAYS; way++)
        repeat_until_another_runs(sleep_in_full, AS_ARG(way));
    run_many(100, sleep_in_full);
}

static void sleep_a_second(void *index)
{
    double start = now_ms();
    CHECK(sleep(1) == 0 && now_ms() - start >= 1000);
}

/* One after another these would outlast the runner's patience. */
SCENARIO(whole_seconds_overlap)
{
    run_many(100, sleep_a_second);
}

static void give_way(void *way)
{
    if (AS_INT(way) == 0)
        thrd_yield();
    else
        CHECK((AS_INT(way) == 1 ? sched_yield() : usleep(0)) == 0);
}

SCENARIO(a_yield_lets_another_run)
{
    for (int way = 0; way < 3; way++)
        repeat_until_another_runs(give_way, AS_ARG(way));
}

SCENARIO(sleeps_refuse_bad_times)
{
    CHECK_FAILS(nanosleep(&(struct timespec){0, 1000000000}, NULL), EINVAL);
    CHECK_FAILS(nanosleep(&(struct timespec){-1, 0}, NULL), EINVAL);
    CHECK_FAILS(nanosleep(NULL, NULL), EFAULT);
    errno = 0;
    CHECK(clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){0, -1}, NULL) == EINVAL);
    CHECK(clock_nanosleep(CLOCK_THREAD_CPUTIME_ID, 0, &span, NULL) == EINVAL);
    CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){0, 0}, NULL) == 0);
    CHECK(errno == 0);
}

static void sleep_for_ages(void *unused)
{
    nanosleep(&(struct timespec){INT64_MAX, 999999999}, NULL);
    CHECK(!"woke");
}

SCENARIO(the_longest_sleep_does_not_overflow)
{
    spawn(sleep_for_ages, NULL);
    nap();
    _exit(0);
}
