/* The fallbacks for older kernels, forced by a seccomp filter that refuses as they would. */
#include "support.h"

#include "refuse.h"

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { GUARD_INSTALL = 102, BULK = 1 << 20 };

static void *park(void *unused)
{
    (void)unused;
    return AS_POINTER(co_sleep(CO_SEC(3600)));
}

static void *overflow(void *unused)
{
    for (volatile char *below = __builtin_frame_address(0);; below -= 1000)
        (void)*below;
    return unused;
}

static void overflow_without_guard_marks(void)
{
    refuse(SYS_madvise, 2, GUARD_INSTALL, EINVAL);
    for (int i = 0; i < 10; i++)
        await_parked(spawn(park, NULL));
    join(spawn(overflow, NULL));
}

Test(old_kernels, guard_with_mprotect)
{
    cr_assert(strstr(run_in_child(overflow_without_guard_marks, SIGSEGV), "stack overflow"));
}

static atomic_int ran;

static void *count_run(void *unused)
{
    ran++;
    return unused;
}

static void *reserve_until_refused(void *unused)
{
    (void)unused;
    /* No task starts meanwhile, so each holds a reservation. */
    intptr_t count = 0;
    int error = 0;
    while (count < 1000000 && !(error = co_go(count_run, NULL)))
        count++;
    CHECK(error == -ENOMEM || count == 1000000);
    return AS_POINTER(count);
}

static void run_out_of_mappings(void)
{
    refuse(SYS_madvise, 2, GUARD_INSTALL, EINVAL);
    start_runtime(1, CO_NO_SPARES);
    intptr_t count = join(spawn(reserve_until_refused, NULL));
    stop_runtime();
    CHECK(count > 1000);
    CHECK_EQUAL(ran, count);
}

Test(old_kernels, running_out_of_mappings_fails_the_spawn)
{
    cr_assert_str_empty(run_in_child(run_out_of_mappings, 0));
}

static int fds[2];

static void *write_bulk(void *unused)
{
    static char bulk[BULK];
    memset(bulk, 'b', sizeof bulk);
    CHECK_EQUAL(co_sleep(CO_US(300)), 0);
    CHECK_EQUAL(co_write(fds[1], bulk, sizeof bulk, NULL, CO_FOREVER), 0);
    return unused;
}

/* On one worker, a read or a write that blocked would never be released. */
static void pipe_bulk_and_time_out(void)
{
    CHECK_EQUAL(pipe(fds), 0);
    char buffer[5000];
    int64_t before = co_now();
    CHECK_EQUAL(co_read(fds[0], buffer, 1, co_after(CO_US(1500))), -ETIMEDOUT);
    CHECK(co_now() - before >= CO_US(1500));
    co_task *writer = spawn(write_bulk, NULL);
    for (ssize_t left = BULK, got; left; left -= got) {
        got = co_read(fds[0], buffer, sizeof buffer, co_after(CO_SEC(3600)));
        CHECK(got > 0 && buffer[got - 1] == 'b');
    }
    join(writer);
    FILE *file = tmpfile();
    CHECK_EQUAL(co_write(fileno(file), "text", 4, NULL, CO_FOREVER), 0);
    CHECK_EQUAL(lseek(fileno(file), 0, SEEK_SET), 0);
    CHECK(co_read(fileno(file), buffer, 9, CO_FOREVER) == 4 && !memcmp(buffer, "text", 4));
    (void)fclose(file);
}

static void run_without_pwait2_and_nowait(void)
{
    refuse(SYS_epoll_pwait2, 0, ANY, ENOSYS);
    refuse(SYS_preadv2, 5, RWF_NOWAIT, EOPNOTSUPP);
    refuse(SYS_pwritev2, 5, RWF_NOWAIT, EOPNOTSUPP);
    run_in_tasks(pipe_bulk_and_time_out);
}

Test(old_kernels, wait_without_epoll_pwait2_and_transfer_without_nowait)
{
    cr_assert_str_empty(run_in_child(run_without_pwait2_and_nowait, 0));
}

static void read_a_file_to_its_end(void)
{
    char buffer[9];
    FILE *file = tmpfile();
    CHECK_EQUAL(pwrite(fileno(file), "text", 4, 0), 4);
    CHECK_EQUAL(co_pread(fileno(file), buffer, sizeof buffer, 1, CO_FOREVER), 3);
    CHECK_EQUAL(co_read(fileno(file), buffer, sizeof buffer, CO_FOREVER), 4);
    CHECK(!memcmp(buffer, "text", 4));
    CHECK_EQUAL(co_read(fileno(file), buffer, sizeof buffer, CO_FOREVER), 0);
    (void)fclose(file);
}

static void run_with_false_ends(void)
{
    refuse(SYS_preadv2, 5, RWF_NOWAIT, 0);
    run_in_tasks(read_a_file_to_its_end);
}

Test(old_kernels, a_read_that_would_wait_and_gives_0_is_not_the_end_of_the_file)
{
    cr_assert_str_empty(run_in_child(run_with_false_ends, 0));
}
