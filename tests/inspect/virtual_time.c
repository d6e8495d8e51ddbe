#include "support.h"

#include <poll.h>
#include <pthread.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define HOUR CO_SEC(3600)
#define YEAR_2000 946684800

#define TEST_SIMULATED(name)                                                     \
    static void *name(void *unused);                                             \
    Test(virtual_time, name)                                                     \
    {                                                                            \
        CHECK_EQUAL(co_explore(&(co_simulation){.seeds = 5}, name, NULL, 0), 0); \
        CHECK(time(NULL) > YEAR_2000 + 20 * 365 * 86400);                        \
    }                                                                            \
    static void *name(void *unused)

#define CHECK_TAKES(span, condition)         \
    do {                                     \
        int64_t began = co_now();            \
        CHECK(condition);                    \
        CHECK_EQUAL(co_now() - began, span); \
    } while (0)

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    CHECK_EQUAL(clock_gettime(clock, &now), 0);
    return CO_SEC(now.tv_sec) + now.tv_nsec;
}

TEST_SIMULATED(deadlines_pass_exactly)
{
    int item;
    int fds[2];
    unix_pair(fds);
    co_chan *chan = co_chan_new(sizeof item, 0);
    CHECK_TAKES(HOUR, !co_sleep(HOUR));
    CHECK_TAKES(HOUR, co_chan_recv(chan, &item, co_after(HOUR)) == -ETIMEDOUT);
    CHECK_TAKES(HOUR, co_read(fds[0], &item, 1, co_after(HOUR)) == -ETIMEDOUT);
    co_deadline outer = co_limit_begin(co_after(HOUR));
    CHECK_TAKES(HOUR, co_sleep(2 * HOUR) == -ETIMEDOUT);
    co_limit_end(outer);
    co_chan_release(chan);
    CHECK(!close(fds[0]) && !close(fds[1]));
    return unused;
}

TEST_SIMULATED(hooked_sleeps_and_clocks_follow)
{
    CHECK_EQUAL(time(NULL), YEAR_2000);
    CHECK_TAKES(HOUR, !sleep(3600));
    CHECK_TAKES(HOUR, !poll(NULL, 0, 3600 * 1000));
    struct timespec then = {.tv_sec = YEAR_2000 + 3 * 3600};
    CHECK_TAKES(HOUR, !clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &then, NULL));
    CHECK_TAKES(CO_US(5), !usleep(5));

    struct timeval day;
    struct timespec utc;
    CHECK(!gettimeofday(&day, NULL) && day.tv_sec == then.tv_sec && day.tv_usec == 5);
    CHECK(timespec_get(&utc, TIME_UTC) && utc.tv_sec == then.tv_sec && utc.tv_nsec == 5000);
    CHECK_EQUAL(read_clock(CLOCK_REALTIME), CO_SEC(then.tv_sec) + 5000);
    CHECK_EQUAL(read_clock(CLOCK_MONOTONIC), co_now());
    CHECK_EQUAL(read_clock(CLOCK_MONOTONIC_COARSE), co_now());
    return unused;
}

TEST_SIMULATED(pthread_timeouts_follow)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    struct timespec then = {.tv_sec = time(NULL) + 3600};
    pthread_mutex_lock(&mutex);
    // NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions,cert-con36-c,cert-con54-cpp)
    CHECK_TAKES(HOUR, pthread_cond_timedwait(&condition, &mutex, &then) == ETIMEDOUT);
    pthread_mutex_unlock(&mutex);
    return unused;
}

static bool woke;

static void *wake_later(void *unused)
{
    co_sleep(CO_MS(3));
    woke = true;
    return unused;
}

TEST_SIMULATED(polling_does_not_stop_time)
{
    for (int64_t until = co_now() + CO_MS(20); co_now() < until;)
        continue;
    woke = false;
    co_task *task = spawn(wake_later, NULL);
    while (!woke)
        co_gosched();
    join(task);
    return unused;
}

static void *read_real_time(void *unused)
{
    (void)unused;
    usleep(2000);
    return AS_POINTER(time(NULL));
}

TEST_SIMULATED(a_blocking_call_takes_no_time_and_sees_the_real_clock)
{
    void *real;
    CHECK_EQUAL(co_go(wake_later, NULL), 0);
    CHECK_TAKES(0, !co_blocking_call(read_real_time, NULL, &real));
    CHECK(AS_NUMBER(real) > time(NULL) + 86400);
    return unused;
}
