/* co_fdopen. */
#include "ends.h"

#include <pthread.h>
#include <signal.h>

static FILE *stream_on(int fd, const char *mode)
{
    FILE *stream;
    CHECK_EQUAL(co_fdopen(&stream, fd, mode), 0);
    return stream;
}

static void *scan_number(void *stream)
{
    int number;
    return AS_POINTER(fscanf(stream, "%d", &number) == 1 ? number : -errno);
}

static void *print_pattern(void *stream)
{
    CHECK_EQUAL(fprintf(stream, "%.1s%.*s", pattern(), PATTERN_SIZE - 1, pattern() + 1),
                PATTERN_SIZE);
    return AS_POINTER(fclose(stream));
}

TEST_EVERYWHERE(streams, park_only_their_task)
{
    struct ends ends = open_ends(UNIX);
    FILE *input = stream_on(ends.in, "r");
    co_task *scanner = parked(scan_number, AS_NUMBER(input));
    put(ends.out, "12");
    put(ends.out, "34 ");
    CHECK_EQUAL(join(scanner), 1234);

    /* Flushing all streams neither waits for the parked one nor repeats its bytes. */
    co_task *printer = parked(print_pattern, AS_NUMBER(stream_on(ends.out, "w")));
    CHECK_EQUAL(fflush(NULL), 0);
    char *line = NULL;
    size_t size = 0;
    CHECK_EQUAL(getline(&line, &size, input), 1 + PATTERN_SIZE);
    CHECK(!memcmp(line + 1, pattern(), PATTERN_SIZE) && feof(input) && !join(printer));
    free(line);
    CHECK_EQUAL(fclose(input), 0);
    CHECK_EQUAL(fcntl(ends.in, F_GETFD), -1);
}

TEST_EVERYWHERE(streams, report_limits_and_cancellation_in_errno)
{
    struct ends ends = open_ends(UNIX);
    FILE *input = stream_on(ends.in, "r");
    FILE *output = stream_on(ends.out, "w");
    CHECK_EQUAL(cancel_and_join(parked(scan_number, AS_NUMBER(input))), -ECANCELED);
    clearerr(input);
    co_deadline outer = co_limit_begin(SOON);
    CHECK(fgetc(input) == EOF && ferror(input) && errno == ETIMEDOUT);
    errno = 0;
    CHECK(fwrite(pattern(), 1, PATTERN_SIZE, output) < PATTERN_SIZE && errno == ETIMEDOUT);
    co_limit_end(outer);
    clearerr(input);
    CHECK_EQUAL(fgetc(input), *pattern());
    CHECK_EQUAL(fclose(input), 0);
    fputc('!', output);
    CHECK(fclose(output) == EOF && (errno == EPIPE || errno == ECONNRESET));
}

void _pthread_cleanup_push(struct _pthread_cleanup_buffer *record, void (*run)(void *), void *arg);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *record, int execute);

static void *newest_cleanup(void)
{
    struct _pthread_cleanup_buffer record;
    _pthread_cleanup_push(&record, NULL, NULL);
    _pthread_cleanup_pop(&record, 0);
    return record.__prev;
}

TEST_ON_ONE_WORKER(streams, leave_no_clean_up_record_of_a_dead_frame)
{
    void *before = newest_cleanup();
    struct ends ends[] = {open_ends(UNIX), open_ends(UNIX)};
    co_task *scanners[2];
    for (int i = 0; i < 2; i++)
        scanners[i] = parked(scan_number, AS_NUMBER(stream_on(ends[i].in, "r")));
    for (int i = 0; i < 2; i++) {
        CHECK(newest_cleanup() == before);
        put(ends[i].out, "7 ");
        CHECK_EQUAL(join(scanners[i]), 7);
    }
    CHECK(newest_cleanup() == before);
}

TEST_EVERYWHERE(streams, seek_and_append_and_check_their_mode)
{
    int file = file_with("0123456789", 10);
    FILE *stream = stream_on(dup(file), "r+");
    CHECK(!fseek(stream, 4, SEEK_SET) && fgetc(stream) == '4' && ftell(stream) == 5);
    CHECK(!fseek(stream, 0, SEEK_SET) && fputs("ab", stream) >= 0 && !fclose(stream));
    stream = stream_on(dup(file), "a");
    CHECK(fputs("z", stream) >= 0 && !fclose(stream));
    char all[16] = "";
    CHECK(co_pread(file, all, sizeof all, 0, IN_TIME) == 11 && !strcmp(all, "ab23456789z"));

    struct ends ends = open_ends(PIPE);
    CHECK_EQUAL(co_fdopen(&stream, ends.in, "w"), -EINVAL);
    CHECK_EQUAL(co_fdopen(&stream, ends.in, "r+"), -EINVAL);
    CHECK_EQUAL(co_fdopen(&stream, file, ""), -EINVAL);
    CHECK_EQUAL(co_fdopen(&stream, 900, "r"), -EBADF);
    close_ends(ends);
    CHECK_EQUAL(co_close(file), 0);
}

static void share_a_stream(void)
{
    start_runtime(1, CO_NO_SPARES);
    FILE *input = stream_on(open_ends(UNIX).in, "r");
    parked(scan_number, AS_NUMBER(input));
    join(spawn_with(&(co_attr){.name = "second"}, scan_number, input));
}

Test(streams, used_by_two_tasks_at_once_abort)
{
    const char *message = run_in_child(share_a_stream, SIGABRT);
    cr_assert(strstr(message, "second") && strstr(message, "co_fdopen"), "%s", message);
}

TEST_EVERYWHERE(streams, honour_the_timeouts_of_their_socket)
{
    struct ends ends = open_ends(UNIX);
    struct timeval timeout = {0, 1000};
    FILE *input = stream_on(ends.in, "r");
    FILE *output = stream_on(ends.out, "w");
    CHECK(!setsockopt(ends.in, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout));
    CHECK(!setsockopt(ends.out, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout));
    co_pin_begin(); /* for errno */
    co_deadline outer = co_limit_begin(IN_TIME);
    CHECK(fgetc(input) == EOF && errno == EAGAIN);
    co_limit_begin(CO_NOWAIT);
    CHECK(fgetc(input) == EOF && errno == ETIMEDOUT);
    co_limit_end(outer);
    clearerr(input);
    CHECK(fwrite(pattern(), 1, PATTERN_SIZE, output) < PATTERN_SIZE && errno == EAGAIN);
    co_pin_end();
    CHECK_EQUAL(fgetc(input), (unsigned char)pattern()[0]);
    (void)fclose(output);
    CHECK_EQUAL(fclose(input), 0);
}
