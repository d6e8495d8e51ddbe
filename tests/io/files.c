/* Regular files, and co_sendfile. */
#include "ends.h"

#include <signal.h>

static void drop_from_cache(int file, off_t from)
{
    CHECK(!fdatasync(file) && !posix_fadvise(file, from, 0, POSIX_FADV_DONTNEED));
}

TEST_EVERYWHERE(files, are_read_and_written_whole_whether_cached_or_not)
{
    /* On a shared stack this buffer is not there while the pool works. */
    char buffer[100000];
    memcpy(buffer, pattern(), sizeof buffer);
    int file = file_with("", 0);
    CHECK_EQUAL(co_write(file, buffer, sizeof buffer, NULL, IN_TIME), 0);
    size_t written;
    size_t rest = PATTERN_SIZE - sizeof buffer;
    CHECK_EQUAL(co_pwrite(file, pattern() + sizeof buffer, rest, sizeof buffer, &written, IN_TIME),
                0);
    CHECK_EQUAL(written, rest);
    drop_from_cache(file, 65536);
    CHECK_EQUAL(co_pread(file, buffer, sizeof buffer, 7, IN_TIME), sizeof buffer);
    CHECK(!memcmp(buffer, pattern() + 7, sizeof buffer));
    CHECK_EQUAL(co_pread(file, buffer, sizeof buffer, PATTERN_SIZE - 3, IN_TIME), 3);
    CHECK_EQUAL(co_pread(file, buffer, sizeof buffer, PATTERN_SIZE, IN_TIME), 0);
    expect_pattern(file, sizeof buffer, PATTERN_SIZE);
    CHECK_EQUAL(co_read(file, buffer, 1, IN_TIME), 0);

    struct ends ends = open_ends(PIPE);
    CHECK_EQUAL(co_pread(file, buffer, 1, -1, IN_TIME), -EINVAL);
    CHECK_EQUAL(co_pread(ends.in, buffer, 1, 0, IN_TIME), -ESPIPE);
    CHECK_EQUAL(co_pwrite(ends.out, buffer, 1, 0, NULL, IN_TIME), -ESPIPE);
    close_ends(ends);
    CHECK_EQUAL(co_close(file), 0);
}

TEST_ON_ONE_WORKER(files, a_deadline_ends_a_long_transfer_between_pieces)
{
    static char buffer[3 << 20];
    int file = file_with("", 0);
    size_t written;
    CHECK_EQUAL(co_pwrite(file, buffer, sizeof buffer, 0, &written, CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(written, 1 << 20);
    CHECK_EQUAL(co_pwrite(file, buffer, sizeof buffer, 1, NULL, IN_TIME), 0);
    CHECK_EQUAL(co_pread(file, buffer, sizeof buffer, 0, CO_NOWAIT), 1 << 20);
    CHECK_EQUAL(co_pread(file, buffer, sizeof buffer, 2, IN_TIME), sizeof buffer - 1);
    co_cancel(co_self());
    CHECK_EQUAL(co_pread(file, buffer, 1, 0, IN_TIME), -ECANCELED);
}

static int source;
static size_t sent;

static void *send_source(void *fd)
{
    return AS_POINTER(co_sendfile((int)AS_NUMBER(fd), source, 0, SIZE_MAX, &sent, IN_TIME));
}

static void send_in_parts(struct ends ends)
{
    CHECK_EQUAL(co_sendfile(ends.out, source, 5, PATTERN_SIZE, &sent, SOON), -ETIMEDOUT);
    expect_pattern(ends.in, 5, 5 + sent);
    CHECK(!co_sendfile(ends.out, source, 100, 50, &sent, IN_TIME) && sent == 50);
    expect_pattern(ends.in, 100, 150);
    CHECK(!co_sendfile(ends.out, source, PATTERN_SIZE + 1, 50, &sent, IN_TIME) && !sent);
    CHECK_EQUAL(cancel_and_join(parked(send_source, ends.out)), -ECANCELED);
    expect_pattern(ends.in, 0, sent);
    co_task *sender = spawn(send_source, AS_POINTER(ends.out));
    expect_pattern(ends.in, 0, PATTERN_SIZE);
    CHECK(!join(sender) && sent == PATTERN_SIZE);
}

TEST_EVERYWHERE(files, sendfile_counts_what_it_sent_to_any_descriptor)
{
    source = file_with(pattern(), PATTERN_SIZE);
    for_each_kind(send_in_parts);
    int copy = file_with("", 0);
    CHECK(!send_source(AS_POINTER(copy)) && !lseek(copy, 0, SEEK_SET));
    expect_pattern(copy, 0, PATTERN_SIZE);
    CHECK_EQUAL(lseek(source, 0, SEEK_CUR), 0);
    CHECK_EQUAL(co_sendfile(copy, source, -1, 1, NULL, IN_TIME), -EINVAL);
    CHECK_EQUAL(co_sendfile(copy, 900, 0, 1, NULL, IN_TIME), -EBADF);
    close_ends((struct ends){source, copy});
}

TEST_EVERYWHERE(files, sendfile_takes_a_cold_file_and_raises_no_sigpipe)
{
    signal(SIGPIPE, SIG_DFL);
    source = file_with(pattern(), PATTERN_SIZE);
    for (int mode = 0; mode <= O_NONBLOCK; mode += O_NONBLOCK) {
        struct ends ends = open_ends(UNIX);
        CHECK_EQUAL(fcntl(ends.out, F_SETFL, mode), 0);
        drop_from_cache(source, 0);
        co_task *sender = spawn(send_source, AS_POINTER(ends.out));
        expect_pattern(ends.in, 0, PATTERN_SIZE);
        CHECK_EQUAL(join(sender), 0);
        CHECK_EQUAL(co_close(ends.in), 0);
        CHECK_EQUAL(send_source(AS_POINTER(ends.out)), -EPIPE);
        CHECK_EQUAL(co_close(ends.out), 0);
    }
    CHECK_EQUAL(co_close(source), 0);
}
