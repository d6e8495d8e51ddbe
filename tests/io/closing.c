/* Closing, seen and unseen, and the table of descriptors. */
#include "ends.h"

#include <limits.h>
#include <sys/resource.h>

TEST_EVERYWHERE(closing, wakes_every_waiter_and_spares_the_next_file)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct ends ends = open_ends(kind);
        co_task *readers[5];
        for (int i = 0; i < 5; i++)
            readers[i] = parked(read_byte, ends.in);
        struct ends next = open_ends(UNIX);
        put(next.out, "!");
        CHECK_EQUAL(co_close(ends.in), 0);
        CHECK_EQUAL(dup2(next.in, ends.in), ends.in);
        for (int i = 0; i < 5; i++)
            CHECK_EQUAL(join(readers[i]), -EBADF);
        CHECK_EQUAL(AS_NUMBER(read_byte(AS_POINTER(ends.in))), '!');
        close_ends(ends);
        close_ends(next);
    }
}

TEST_EVERYWHERE(closing, wakes_a_writer)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct ends ends = open_ends(kind);
        co_task *writer = parked(write_pattern, ends.out);
        CHECK_EQUAL(co_close(ends.out), 0);
        CHECK_EQUAL(join(writer), -EBADF);
        CHECK_EQUAL(co_close(ends.in), 0);
    }
}

static void *close_now(void *fd)
{
    return AS_POINTER(co_close((int)AS_NUMBER(fd)));
}

static void *close_later(void *fd)
{
    co_sleep(CO_MS(2));
    return close_now(fd);
}

Test(closing, wakes_a_plain_thread)
{
    struct ends ends = open_ends(UNIX);
    int high = fcntl(ends.in, F_DUPFD, 500);
    start_runtime(1, CO_NO_SPARES);
    co_task *closer = spawn(close_later, AS_POINTER(high));
    CHECK_EQUAL(AS_NUMBER(read_byte(AS_POINTER(high))), -EBADF);
    CHECK_EQUAL(join(closer), 0);
    stop_runtime();
}

TEST_IN_TASKS(closing, lingers_without_its_worker)
{
    struct ends ends = open_ends(TCP);
    /* Longer than the test may take. */
    struct linger linger = {1, 3600};
    size_t sent = fill_up(ends.out);
    CHECK_EQUAL(setsockopt(ends.out, SOL_SOCKET, SO_LINGER, &linger, sizeof linger), 0);
    co_task *closer = parked(close_now, ends.out);
    expect_pattern(ends.in, 0, sent);
    CHECK_EQUAL(join(closer), 0);
    CHECK_EQUAL(co_close(ends.in), 0);
}

TEST_IN_TASKS(closing, ignores_cancellation_and_leaves_errno)
{
    struct ends ends = open_ends(PIPE);
    co_cancel(co_self());
    errno = EDOM;
    close_ends(ends);
    CHECK_EQUAL(co_close(ends.in), -EBADF);
    CHECK_EQUAL(co_close(-1), -EBADF);
    CHECK_EQUAL(co_close(INT_MAX), -EBADF);
    CHECK_EQUAL(errno, EDOM);
}

TEST_EVERYWHERE(closing, leaves_a_duplicate_working)
{
    struct ends ends = open_ends(UNIX);
    int copy = dup(ends.in);
    co_task *first = parked(read_byte, ends.in);
    co_task *second = parked(read_byte, copy);
    CHECK_EQUAL(co_close(ends.in), 0);
    CHECK_EQUAL(join(first), -EBADF);
    put(ends.out, "!");
    CHECK_EQUAL(join(second), '!');
    close_ends((struct ends){copy, ends.out});
}

/* Every kind follows every kind behind the same two numbers. */
TEST_EVERYWHERE(closing, unseen_leaves_nothing_stale)
{
    struct ends fixed = {600, 601};
    for (int i = 0; i < 2 * KINDS * KINDS; i++) {
        struct ends ends = open_ends(i % 2 ? i / 2 % KINDS : i / 2 / KINDS);
        CHECK(dup2(ends.in, fixed.in) == fixed.in && dup2(ends.out, fixed.out) == fixed.out);
        close_ends(ends);
        co_task *reader = parked(read_byte, fixed.in);
        put(fixed.out, "!");
        CHECK_EQUAL(join(reader), '!');
        /* A short read marks a TCP socket as empty, which must not hold for its successor. */
        char buffer[8];
        put(fixed.out, "ab");
        CHECK_EQUAL(co_read(fixed.in, buffer, sizeof buffer, IN_TIME), 2);
    }
    int file = file_with("file", 4);
    CHECK_EQUAL(dup2(file, fixed.in), fixed.in);
    CHECK_EQUAL(AS_NUMBER(read_byte(AS_POINTER(fixed.in))), 'f');
    CHECK(!close(file) && !close(fixed.in) && !close(fixed.out));
}

TEST_IN_TASKS(closing, unseen_fails_the_old_waiter_once_the_number_is_awaited_again)
{
    struct ends old = open_ends(UNIX);
    struct ends next = open_ends(UNIX);
    co_task *stale = parked(read_byte, old.in);
    CHECK_EQUAL(dup2(next.in, old.in), old.in);
    co_task *fresh = parked(read_byte, old.in);
    CHECK_EQUAL(join(stale), -EBADF);
    put(next.out, "!");
    CHECK_EQUAL(join(fresh), '!');
    close_ends(old);
    close_ends(next);
}

Test(closing, the_table_grows_under_waiters)
{
    static const int numbers[] = {100, 1023, 1024, 8191, 8192, 16000};
    struct rlimit limit;
    CHECK_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
    start_runtime(8, CO_NO_SPARES);
    struct ends ends = open_ends(UNIX);
    co_task *readers[6];
    int count = 0;
    for (; count < 6 && (rlim_t)numbers[count] < limit.rlim_cur; count++)
        readers[count] = parked(read_byte, dup2(ends.in, numbers[count]));
    CHECK(count >= 3);
    CHECK_EQUAL(co_close(numbers[0]), 0);
    CHECK_EQUAL(join(readers[0]), -EBADF);
    put(ends.out, "!!!!!");
    for (int i = 1; i < count; i++)
        CHECK_EQUAL(join(readers[i]), '!');
    stop_runtime();
}
