/* Under seccomp filters that refuse membarrier, or that kill for io_uring. */
#include "support.h"

#include "refuse.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int served;

static void *serve_after_yields(void *unused)
{
    for (int i = 0; i < 100; i++)
        co_gosched();
    served++;
    return unused;
}

/* Only a visit by the monitor gets the tasks out of this worker's private queue. */
static void *hog(void *unused)
{
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < 50; i++)
            CHECK_EQUAL(co_go(serve_after_yields, NULL), 0);
        co_gosched();
        while (served < 50 * round)
            continue;
    }
    return unused;
}

/* The table of descriptors grows for a high number, and the old one is freed. */
static void wait_on_a_high_number(void)
{
    struct rlimit limit;
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
    int fds[2];
    char byte;
    unix_pair(fds);
    CHECK_EQUAL(co_read(fds[0], &byte, 1, co_after(CO_MS(1))), -ETIMEDOUT);
    CHECK_EQUAL(co_read(fcntl(fds[0], F_DUPFD, 2000), &byte, 1, co_after(CO_MS(1))), -ETIMEDOUT);
}

static void start_without_membarrier(void)
{
    refuse(SYS_membarrier, 0, ANY, ENOSYS);
    static const int worker_counts[] = {1, 2, 8};
    for (int i = 0; i < 3; i++) {
        served = 0;
        start_runtime(worker_counts[i], 2);
        join(spawn(hog, NULL));
        wait_on_a_high_number();
        stop_runtime();
    }
}

Test(sandboxes, the_runtime_starts_rescues_and_stops_without_membarrier)
{
    cr_assert_str_empty(run_in_child(start_without_membarrier, 0));
}

static void lose_membarrier(void)
{
    start_runtime(1, 2);
    filter_call(SYS_membarrier, 0, ANY, SECCOMP_RET_ERRNO | EPERM, SECCOMP_FILTER_FLAG_TSYNC);
    join(spawn(hog, NULL));
    wait_on_a_high_number();
    stop_runtime();
}

Test(sandboxes, membarrier_may_go_while_the_runtime_runs)
{
    cr_assert_str_empty(run_in_child(lose_membarrier, 0));
}

static void *accept_from_blocking_listener(void *unused)
{
    struct sockaddr_in address;
    int listener = tcp_listener(&address);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(co_connect(client, (struct sockaddr *)&address, sizeof address, CO_FOREVER), 0);
    CHECK(co_accept(listener, NULL, NULL, CO_FOREVER) >= 0);
    return unused;
}

static void kill_for_io_uring(void)
{
    filter_call(SYS_io_uring_setup, 0, ANY, SECCOMP_RET_KILL_PROCESS, SECCOMP_FILTER_FLAG_TSYNC);
    filter_call(SYS_io_uring_enter, 0, ANY, SECCOMP_RET_KILL_PROCESS, SECCOMP_FILTER_FLAG_TSYNC);
}

static void accept_in_sandbox(void)
{
    kill_for_io_uring();
    start_runtime(1, CO_NO_SPARES);
    join(spawn(accept_from_blocking_listener, NULL));
}

static void accept_before_and_in_sandbox(void)
{
    start_runtime(1, CO_NO_SPARES);
    join(spawn(accept_from_blocking_listener, NULL));
    kill_for_io_uring();
    join(spawn(accept_from_blocking_listener, NULL));
}

Test(sandboxes, io_uring_is_left_alone_unless_asked_for)
{
    cr_assert_str_empty(run_in_child(accept_in_sandbox, 0));
    cr_assert_str_empty(run_in_child(accept_before_and_in_sandbox, 0));
    setenv("COGO_IO_URING", " On", 1);
    run_in_child(accept_in_sandbox, SIGSYS);
    setenv("COGO_IO_URING", "perhaps", 1);
    cr_assert_eq(co_start(NULL), -EINVAL);
}
