/* What code written for threads takes for granted. */
#include "../harness.h"

#include <fenv.h>
#include <stdatomic.h>

static int fd[2];

static void burn_cpu(int rounds)
{
    for (volatile int i = 0; i < rounds; i++) {
    }
}

/* The compiler keeps errno's address across calls, as it does inside every distribution's
 * libraries. */
static void read_errno_after_waits(void *index)
{
    char c = 0;
    for (int round = 0; round < 100; round++) {
        errno = 0;
        poll(NULL, 0, 1);
        burn_cpu(AS_INT(index) * 500);
        if ((round + AS_INT(index)) % 2)
            CHECK(write(-1, &c, 1) == -1 && errno == EBADF);
        else
            CHECK(chdir("/no/such/folder") == -1 && errno == ENOENT);
    }
}

SCENARIO(errno_is_right_after_a_wait)
{
    run_many(32, read_errno_after_waits);
}

static atomic_bool stop;

static void set_stop(void *unused)
{
    stop = true;
}

SCENARIO(a_socket_that_is_always_ready_starves_nobody)
{
    tcp_pair(fd);
    task *stopper = soon(set_stop, NULL);
    while (!stop) {
        send_x(AS_ARG(fd[1]));
        expect_x(AS_ARG(fd[0]));
    }
    join(stopper);
}

static void keep_rounding_mode(void *index)
{
    int mode = AS_INT(index) % 2 ? FE_UPWARD : FE_DOWNWARD;
    fesetround(mode);
    volatile double one = 1, three = 3, third = one / three;
    poll(NULL, 0, 5);
    CHECK(fegetround() == mode && one / three == third);
    fesetround(FE_TONEAREST);
}

SCENARIO(the_rounding_mode_belongs_to_the_task)
{
    run_many(8, keep_rounding_mode);
}

SCENARIO(a_call_that_succeeds_leaves_errno_alone)
{
    char c;
    CHECK(pipe(fd) == 0);
    task *sender = soon(send_x, AS_ARG(fd[1]));
    errno = EDOM;
    CHECK(read(fd[0], &c, 1) == 1 && usleep(1000) == 0 && close(fd[0]) == 0 && errno == EDOM);
    join(sender);
}

static void stay_on_one_thread(void *index)
{
    long thread = syscall(SYS_gettid);
    for (int round = 0; round < 20; round++) {
        CHECK((round % 2 ? usleep(200) : sched_yield()) == 0);
        burn_cpu(AS_INT(index) * 2000);
        CHECK(syscall(SYS_gettid) == thread);
    }
}

SCENARIO(a_call_returns_on_its_own_thread)
{
    run_many(16, stay_on_one_thread);
}

static void *read_for_ever(void *from)
{
    expect_x(from);
    return NULL;
}

SCENARIO(read_on_a_thread_is_a_cancellation_point)
{
    pthread_t thread;
    void *result;
    unix_pair(fd);
    CHECK(pthread_create(&thread, NULL, read_for_ever, AS_ARG(fd[0])) == 0);
    nap();
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED);
}
