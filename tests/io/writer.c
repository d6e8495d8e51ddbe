/* The buffered writer. */
#include "ends.h"

static void expect_text(int fd, const char *text)
{
    char buffer[64];
    ssize_t got = co_read(fd, buffer, sizeof buffer, CO_NOWAIT);
    CHECK_EQUAL(got, *text ? (ssize_t)strlen(text) : -ETIMEDOUT);
    CHECK(!memcmp(buffer, text, strlen(text)));
}

TEST_EVERYWHERE(writer, holds_bytes_until_it_is_full_or_flushed)
{
    struct ends ends = open_ends(UNIX);
    co_writer *writer = co_writer_new(ends.out, 8);
    CHECK_EQUAL(co_writer_write(writer, "abc", 3, NULL, IN_TIME), 0);
    CHECK_EQUAL(co_writer_printf(writer, IN_TIME, "%05d", 42), 0);
    CHECK_EQUAL(co_writer_buffered(writer), 8);
    expect_text(ends.in, "");
    CHECK_EQUAL(co_writer_write(writer, "d", 1, NULL, IN_TIME), 0);
    expect_text(ends.in, "abc00042");
    CHECK_EQUAL(co_writer_write(writer, "more than 8", 11, NULL, IN_TIME), 0);
    expect_text(ends.in, "dmore than 8");
    CHECK_EQUAL(co_writer_printf(writer, IN_TIME, "%s", "also more than 8"), 0);
    CHECK_EQUAL(co_writer_printf(writer, IN_TIME, "!"), 0);
    CHECK(!co_writer_flush(writer, IN_TIME) && !co_writer_buffered(writer));
    expect_text(ends.in, "also more than 8!");

    CHECK_EQUAL(co_close(ends.in), 0);
    CHECK_EQUAL(co_writer_printf(writer, IN_TIME, "%20d", 1), 0);
    CHECK_EQUAL(co_writer_flush(writer, IN_TIME), -EPIPE);
    co_writer_free(writer);
    CHECK_EQUAL(co_close(ends.out), 0);
    CHECK(!co_writer_new(ends.out, SIZE_MAX));
}

/* Returns how much of the pattern the writer took, from `at`. */
static size_t offer(co_writer *writer, size_t at, size_t turn, int *error)
{
    size_t size = 1 + turn * 997 % 3000;
    size_t taken = size = size < PATTERN_SIZE - at ? size : PATTERN_SIZE - at;
    if (turn % 2) {
        *error = co_writer_printf(writer, CO_NOWAIT, "%.*s", (int)size, pattern() + at);
        return *error ? 0 : size;
    }
    *error = co_writer_write(writer, pattern() + at, size, &taken, CO_NOWAIT);
    CHECK(*error ? taken < size && (size > 1000 || !taken) : taken == size);
    return taken;
}

static void resume_after_timeouts(struct ends ends)
{
    co_writer *writer = co_writer_new(ends.out, 1000);
    size_t received = 0;
    for (size_t at = 0, turn = 0; at < PATTERN_SIZE; turn++) {
        int error;
        at += offer(writer, at, turn, &error);
        if (!error)
            continue;
        CHECK_EQUAL(error, -ETIMEDOUT);
        expect_pattern(ends.in, received, at - co_writer_buffered(writer));
        received = at - co_writer_buffered(writer);
    }
    CHECK(received > 0);
    size_t sent = PATTERN_SIZE - co_writer_buffered(writer);
    expect_pattern(ends.in, received, sent);
    CHECK_EQUAL(co_writer_flush(writer, IN_TIME), 0);
    expect_pattern(ends.in, sent, PATTERN_SIZE);
    co_writer_free(writer);
}

TEST_EVERYWHERE(writer, goes_on_where_a_timeout_stopped_it)
{
    for_each_kind(resume_after_timeouts);
}

static void *flush(void *writer)
{
    return AS_POINTER(co_writer_flush(writer, IN_TIME));
}

TEST_EVERYWHERE(writer, goes_on_where_cancellation_stopped_it)
{
    struct ends ends = open_ends(TCP);
    co_writer *writer = co_writer_new(ends.out, PATTERN_SIZE);
    CHECK_EQUAL(co_writer_write(writer, pattern(), PATTERN_SIZE, NULL, CO_NOWAIT), 0);
    CHECK_EQUAL(cancel_and_join(parked(flush, AS_NUMBER(writer))), -ECANCELED);
    CHECK(co_writer_buffered(writer) > 0 && co_writer_buffered(writer) < PATTERN_SIZE);
    co_task *flusher = spawn(flush, writer);
    expect_pattern(ends.in, 0, PATTERN_SIZE);
    CHECK_EQUAL(join(flusher), 0);
    co_writer_free(writer);
    close_ends(ends);
}
