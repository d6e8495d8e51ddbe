/* The buffered reader. */
#include "ends.h"

static void expect_line(co_reader *reader, const char *wanted)
{
    char *line;
    CHECK_EQUAL(co_reader_line(reader, &line, IN_TIME), strlen(wanted));
    CHECK(!strcmp(line, wanted));
}

TEST_EVERYWHERE(reader, splits_lines_and_marks_the_end)
{
    struct ends ends = open_ends(TCP);
    co_reader *reader = co_reader_new(ends.in, 0);
    char *line;
    put(ends.out, "one\ntwo\r\n\n\r\nin\rside\nlast\r");
    CHECK_EQUAL(shutdown(ends.out, SHUT_WR), 0);
    static const char *const lines[] = {"one", "two", "", "", "in\rside", "last\r"};
    for (int i = 0; i < 6; i++)
        expect_line(reader, lines[i]);
    CHECK_EQUAL(co_reader_line(reader, &line, IN_TIME), -EPIPE);
    CHECK_EQUAL(co_reader_until(reader, ",", 1, &line, IN_TIME), -EPIPE);
    CHECK_EQUAL(co_reader_exact(reader, NULL, 1, IN_TIME), -EPIPE);
    CHECK_EQUAL(co_reader_read(reader, &(char){0}, 1, IN_TIME), 0);
    co_reader_free(reader);
    close_ends(ends);
}

TEST_EVERYWHERE(reader, loses_nothing_to_a_timeout_at_any_byte)
{
    struct ends ends = open_ends(UNIX);
    co_reader *reader = co_reader_new(ends.in, 0);
    char *record;
    char four[4];
    for (const char *next = "a\r\n\r\r\n\r\n"; *next; next++) {
        CHECK_EQUAL(co_reader_until(reader, "\r\n\r\n", 4, &record, CO_NOWAIT), -ETIMEDOUT);
        put(ends.out, (char[]){*next, 0});
    }
    CHECK_EQUAL(co_reader_until(reader, "\r\n\r\n", 4, &record, IN_TIME), 4);
    CHECK(!strcmp(record, "a\r\n\r"));
    for (const char *next = "body"; *next; next++) {
        CHECK_EQUAL(co_reader_exact(reader, four, 4, SOON), -ETIMEDOUT);
        put(ends.out, (char[]){*next, 0});
    }
    const char *ahead;
    CHECK(co_reader_peek(reader, &ahead, 4, IN_TIME) == 4 && !memcmp(ahead, "body", 4));
    CHECK(!co_reader_exact(reader, four, 4, IN_TIME) && !memcmp(four, "body", 4));

    put(ends.out, "cut");
    CHECK_EQUAL(shutdown(ends.out, SHUT_WR), 0);
    CHECK_EQUAL(co_reader_until(reader, ",", 1, &record, IN_TIME), -ENODATA);
    CHECK_EQUAL(co_reader_exact(reader, four, 4, IN_TIME), -ENODATA);
    CHECK_EQUAL(co_reader_buffered(reader), 3);
    CHECK(co_reader_read(reader, four, 4, IN_TIME) == 3 && !memcmp(four, "cut", 3));
    co_reader_free(reader);
    close_ends(ends);
}

static void *read_line(void *reader)
{
    char *line;
    return AS_POINTER(co_reader_line(reader, &line, IN_TIME));
}

TEST_EVERYWHERE(reader, loses_nothing_to_cancellation)
{
    struct ends ends = open_ends(PIPE);
    co_reader *reader = co_reader_new(ends.in, SIZE_MAX);
    put(ends.out, "half");
    CHECK_EQUAL(cancel_and_join(parked(read_line, AS_NUMBER(reader))), -ECANCELED);
    put(ends.out, "way\n");
    expect_line(reader, "halfway");
    co_reader_free(reader);
    close_ends(ends);
}

/* What a reader with that limit makes of `length` letters and then `ending`. */
static ssize_t first_record(size_t limit, size_t length, const char *ending)
{
    int file = file_with(pattern(), length);
    CHECK_EQUAL(co_pwrite(file, ending, strlen(ending), (int64_t)length, NULL, IN_TIME), 0);
    co_reader *reader = co_reader_new(file, limit);
    char *record;
    ssize_t result = *ending == '-' ? co_reader_until(reader, "--", 2, &record, IN_TIME)
                                    : co_reader_line(reader, &record, IN_TIME);
    if (result >= 0)
        CHECK(!memcmp(record, pattern(), length) && !record[length]);
    else
        CHECK(co_reader_read(reader, &(char){0}, 1, IN_TIME) == 1);
    CHECK_EQUAL(co_reader_exact(reader, NULL, limit + 1, IN_TIME), -EMSGSIZE);
    co_reader_free(reader);
    CHECK_EQUAL(co_close(file), 0);
    return result;
}

TEST_ON_ONE_WORKER(reader, takes_the_limit_and_not_a_byte_more)
{
    static const size_t limits[] = {1, 10, 4094, 4095, 4096, 4097, 8192, 100000};
    static const char *const endings[] = {"", "\n", "\r\n", "--"};
    for (int i = 0; i < 8; i++) {
        for (int j = 0; j < 4; j++) {
            CHECK_EQUAL(first_record(limits[i], limits[i], endings[j]), limits[i]);
            CHECK_EQUAL(first_record(limits[i], limits[i] + 1, endings[j]), -EMSGSIZE);
            CHECK_EQUAL(first_record(limits[i], PATTERN_SIZE, endings[j]), -EMSGSIZE);
        }
    }
}

TEST_EVERYWHERE(reader, mixes_its_calls_over_a_long_stream)
{
    struct ends ends = open_ends(TCP);
    co_task *writer = spawn(write_pattern, AS_POINTER(ends.out));
    co_reader *reader = co_reader_new(ends.in, 0);
    char buffer[9000];
    char *record;
    CHECK_EQUAL(co_reader_until(reader, "", 0, &record, IN_TIME), -EINVAL);
    for (size_t at = 0, turn = 0; at < PATTERN_SIZE; turn++) {
        size_t size = 1 + turn * 997 % sizeof buffer;
        const char *delimiter = memmem(pattern() + at, PATTERN_SIZE - at, "qz", 2);
        ssize_t got = (ssize_t)size;
        record = buffer;
        if (turn % 3 == 0 && delimiter)
            CHECK_EQUAL(got = co_reader_until(reader, "qz", 2, &record, IN_TIME),
                        delimiter - pattern() - at);
        else if (turn % 3 == 1 && size <= PATTERN_SIZE - at)
            CHECK_EQUAL(co_reader_exact(reader, buffer, size, IN_TIME), 0);
        else
            got = co_reader_read(reader, buffer, size, IN_TIME);
        CHECK(got >= 0 && !memcmp(record, pattern() + at, (size_t)got));
        at += (size_t)got + (record == buffer ? 0 : 2);
    }
    CHECK(!join(writer) && !co_reader_buffered(reader));
    co_reader_free(reader);
    close_ends(ends);
}
