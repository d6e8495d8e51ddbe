/* co_read and co_write, their forms for vectors, and co_wait_ready. */
#include "ends.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

static void move_pattern(struct ends ends)
{
    co_task *writer = parked(write_pattern, ends.out);
    expect_pattern(ends.in, 0, PATTERN_SIZE);
    CHECK_EQUAL(join(writer), 0);
    co_task *reader = parked(read_pattern, ends.in);
    size_t written;
    CHECK_EQUAL(co_write(ends.out, pattern(), PATTERN_SIZE, &written, IN_TIME), 0);
    CHECK_EQUAL(written, PATTERN_SIZE);
    join(reader);
}

TEST_EVERYWHERE(transfers, move_more_than_the_buffers_hold)
{
    for_each_kind(move_pattern);
}

static void try_without_waiting(struct ends ends)
{
    char bytes[2];
    CHECK_EQUAL(co_tryread(ends.in, bytes, sizeof bytes), -EAGAIN);
    CHECK(co_trywrite(ends.out, "x", 1) == 1 && co_wait_ready(ends.in, POLLIN, IN_TIME) > 0);
    CHECK(co_tryread(ends.in, bytes, sizeof bytes) == 1 && bytes[0] == 'x');
    CHECK_EQUAL(co_tryread(ends.in, bytes, sizeof bytes), -EAGAIN);
    size_t sent = 0;
    ssize_t moved;
    while ((moved = co_trywrite(ends.out, pattern() + sent, PATTERN_SIZE - sent)) > 0)
        sent += (size_t)moved;
    CHECK(moved == -EAGAIN && sent);
    expect_pattern(ends.in, 0, sent);
}

TEST_EVERYWHERE(transfers, a_try_gives_eagain_for_a_wait)
{
    for_each_kind(try_without_waiting);
    struct sockaddr_in address;
    struct sockaddr *name = (struct sockaddr *)&address;
    int listener = tcp_listener(&address);
    CHECK_EQUAL(co_tryaccept(listener, NULL, NULL), -EAGAIN);
    struct ends ends = {.out = socket(AF_INET, SOCK_STREAM, 0)};
    CHECK_EQUAL(co_connect(ends.out, name, sizeof address, IN_TIME), 0);
    CHECK(co_wait_ready(listener, POLLIN, IN_TIME) > 0);
    CHECK_EQUAL(co_tryaccept(listener, name, NULL), -EINVAL);
    ends.in = co_tryaccept(listener, NULL, NULL);
    CHECK(ends.in >= 0 && fcntl(ends.in, F_GETFD) == FD_CLOEXEC && !co_close(listener));
    CHECK(!shutdown(ends.out, SHUT_WR) && co_trywrite(ends.out, "x", 1) == -EPIPE);
    CHECK_EQUAL(co_tryread(-1, &address, 1), -EBADF);
    close_ends(ends);
}

static void time_out(struct ends ends)
{
    char byte;
    errno = EDOM;
    CHECK_EQUAL(co_read(ends.in, &byte, 1, CO_NOWAIT), -ETIMEDOUT);
    co_deadline deadline = SOON;
    CHECK_EQUAL(co_read(ends.in, &byte, 1, deadline), -ETIMEDOUT);
    CHECK(co_now() >= deadline.ns);
    co_deadline outer = co_limit_begin(SOON);
    CHECK_EQUAL(co_read(ends.in, &byte, 1, CO_FOREVER), -ETIMEDOUT);
    co_limit_end(outer);
    CHECK_EQUAL(co_read(ends.in, &byte, 0, CO_FOREVER), 0);
    CHECK_EQUAL(co_write(ends.out, NULL, 0, NULL, CO_FOREVER), 0);

    expect_pattern(ends.in, 0, fill_up(ends.out));
    CHECK_EQUAL(co_write(ends.out, "!", 1, NULL, IN_TIME), 0);
    CHECK_EQUAL(co_wait_ready(ends.in, POLLIN, IN_TIME), POLLIN);
    CHECK(co_read(ends.in, &byte, 1, CO_NOWAIT) == 1 && byte == '!');
    CHECK_EQUAL(errno, EDOM);
}

TEST_EVERYWHERE(transfers, time_out_with_exact_counts_and_errno_untouched)
{
    for_each_kind(time_out);
}

static size_t written_when_cancelled;

static void *write_and_count(void *fd)
{
    return AS_POINTER(
        co_write((int)AS_NUMBER(fd), pattern(), PATTERN_SIZE, &written_when_cancelled, CO_FOREVER));
}

static void *read_when_cancelled(void *fd)
{
    co_cancel(co_self());
    CHECK_EQUAL(AS_NUMBER(read_byte(fd)), -ECANCELED);
    co_shield_begin();
    void *byte = read_byte(fd);
    co_shield_end();
    return byte;
}

static void cancel_both_ways(struct ends ends)
{
    CHECK_EQUAL(cancel_and_join(parked(read_byte, ends.in)), -ECANCELED);
    CHECK_EQUAL(cancel_and_join(parked(write_and_count, ends.out)), -ECANCELED);
    CHECK(written_when_cancelled > 0);
    expect_pattern(ends.in, 0, written_when_cancelled);
    put(ends.out, "!");
    CHECK_EQUAL(join(spawn(read_when_cancelled, AS_POINTER(ends.in))), '!');
}

TEST_EVERYWHERE(transfers, lose_nothing_to_cancellation)
{
    for_each_kind(cancel_both_ways);
}

static void serve_many_readers(struct ends ends)
{
    static const char letters[] = "abcdefghijklmnopqrst";
    co_task *readers[sizeof letters - 1];
    for (size_t i = 0; letters[i]; i++)
        readers[i] = spawn(read_byte, AS_POINTER(ends.in));
    for (size_t i = 0; letters[i]; i++)
        await_parked(readers[i]);
    put(ends.out, letters);
    unsigned seen = 0;
    for (size_t i = 0; letters[i]; i++)
        seen |= 1U << (join(readers[i]) - 'a');
    CHECK_EQUAL(seen, (1U << strlen(letters)) - 1);
}

TEST_EVERYWHERE(transfers, one_event_serves_many_waiters)
{
    for_each_kind(serve_many_readers);
}

/* A terminal refuses a reader while another is inside, though there is input for both. */
Test(transfers, readers_of_a_terminal_get_past_each_other)
{
    start_runtime(8, CO_NO_SPARES);
    struct ends ends = open_ends(TERMINAL);
    CHECK_EQUAL(fcntl(ends.in, F_SETFL, O_NONBLOCK), 0);
    for (int round = 0; round < 300; round++)
        serve_many_readers(ends);
    stop_runtime();
}

TEST_EVERYWHERE(transfers, a_reader_and_a_writer_share_a_socket)
{
    struct ends ends = open_ends(TCP);
    co_task *writer = parked(write_pattern, ends.out);
    co_task *reader = parked(read_byte, ends.out);
    put(ends.in, "!");
    CHECK_EQUAL(join(reader), '!');
    expect_pattern(ends.in, 0, PATTERN_SIZE);
    CHECK_EQUAL(join(writer), 0);
    close_ends(ends);
}

TEST_EVERYWHERE(transfers, see_the_end_that_follows_a_short_read)
{
    for (enum kind kind = TCP; kind < TERMINAL; kind++) {
        struct ends ends = open_ends(kind);
        char buffer[16];
        CHECK_EQUAL(co_read(ends.in, buffer, sizeof buffer, SOON), -ETIMEDOUT);
        put(ends.out, "last");
        CHECK_EQUAL(co_close(ends.out), 0);
        CHECK_EQUAL(co_read(ends.in, buffer, sizeof buffer, IN_TIME), 4);
        CHECK_EQUAL(co_read(ends.in, buffer, sizeof buffer, IN_TIME), 0);
        CHECK_EQUAL(co_close(ends.in), 0);
    }
}

TEST_EVERYWHERE(transfers, a_socket_raises_no_sigpipe)
{
    signal(SIGPIPE, SIG_DFL);
    for (enum kind kind = TCP; kind <= UNIX; kind++) {
        struct ends ends = open_ends(kind);
        co_task *writer = parked(write_pattern, ends.out);
        CHECK_EQUAL(co_close(ends.in), 0);
        intptr_t error = join(writer);
        CHECK(error == -EPIPE || error == -ECONNRESET);
        size_t written = 1;
        CHECK(co_write(ends.out, "!", 1, &written, IN_TIME) == -EPIPE && !written);
        struct iovec two[] = {{"a", 1}, {"b", 1}};
        CHECK_EQUAL(co_writev(ends.out, two, 2, NULL, IN_TIME), -EPIPE);
        CHECK_EQUAL(co_sendto(ends.out, "!", 1, 0, NULL, 0, IN_TIME), -EPIPE);
        CHECK_EQUAL(co_close(ends.out), 0);
    }
}

static void *read_counter(void *fd)
{
    uint64_t counter = 0;
    CHECK_EQUAL(co_read((int)AS_NUMBER(fd), &counter, sizeof counter, IN_TIME), sizeof counter);
    return AS_POINTER(counter);
}

TEST_EVERYWHERE(transfers, work_on_counters_timers_and_devices)
{
    int counter = eventfd(0, 0);
    co_task *reader = parked(read_counter, counter);
    CHECK_EQUAL(co_write(counter, &(uint64_t){7}, 8, NULL, IN_TIME), 0);
    CHECK_EQUAL(join(reader), 7);
    CHECK_EQUAL(co_write(counter, &(uint64_t){UINT64_MAX - 1}, 8, NULL, IN_TIME), 0);
    CHECK_EQUAL(co_write(counter, &(uint64_t){1}, 8, NULL, SOON), -ETIMEDOUT);

    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    reader = parked(read_counter, timer);
    CHECK_EQUAL(timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL), 0);
    CHECK_EQUAL(join(reader), 1);

    char buffer[256];
    int zeros = open("/dev/zero", O_RDWR);
    CHECK_EQUAL(co_read(zeros, buffer, sizeof buffer, CO_NOWAIT), sizeof buffer);
    CHECK_EQUAL(co_write(zeros, pattern(), PATTERN_SIZE, NULL, CO_NOWAIT), 0);
    CHECK(!co_close(counter) && !co_close(timer) && !co_close(zeros));
}

TEST_EVERYWHERE(transfers, refuse_bad_arguments_without_waiting)
{
    char byte;
    size_t written = 1;
    CHECK_EQUAL(co_read(-1, &byte, 1, CO_FOREVER), -EBADF);
    CHECK_EQUAL(co_read(INT_MAX, &byte, 1, CO_FOREVER), -EBADF);
    CHECK(co_write(900, "!", 1, &written, CO_FOREVER) == -EBADF && !written);
    CHECK_EQUAL(co_wait_ready(900, POLLIN, CO_FOREVER), -EBADF);
    for (enum kind kind = PIPE; kind <= FIFO; kind++) {
        struct ends ends = open_ends(kind);
        CHECK_EQUAL(co_read(ends.out, &byte, 1, IN_TIME), -EBADF);
        CHECK_EQUAL(co_write(ends.in, "!", 1, NULL, IN_TIME), -EBADF);
        CHECK_EQUAL(co_readv(ends.in, NULL, 1, IN_TIME), -EINVAL);
        CHECK_EQUAL(co_writev(ends.out, &(struct iovec){0}, -1, NULL, IN_TIME), -EINVAL);
        CHECK_EQUAL(co_writev(ends.out, &(struct iovec){0}, IOV_MAX + 1, NULL, IN_TIME), -EINVAL);
        CHECK_EQUAL(co_wait_ready(ends.in, 1 << 20, IN_TIME), -EINVAL);
        close_ends(ends);
    }
    int directory = open("/", O_RDONLY);
    CHECK_EQUAL(co_read(directory, &byte, 1, CO_FOREVER), -EISDIR);
    CHECK_EQUAL(co_close(directory), 0);
}

static void move_vectors(struct ends ends)
{
    static const size_t cuts[] = {0, 0, 1, 5000, 5000, 200000, 200001, PATTERN_SIZE, PATTERN_SIZE};
    struct iovec parts[8];
    for (int i = 0; i < 8; i++)
        parts[i] = (struct iovec){(char *)pattern() + cuts[i], cuts[i + 1] - cuts[i]};
    size_t written;
    CHECK_EQUAL(co_writev(ends.out, parts, 8, &written, SOON), -ETIMEDOUT);
    expect_pattern(ends.in, 0, written);
    co_task *reader = spawn(read_pattern, AS_POINTER(ends.in));
    CHECK(!co_writev(ends.out, parts, 8, &written, IN_TIME) && written == PATTERN_SIZE);
    join(reader);
    CHECK(!co_writev(ends.out, NULL, 0, &written, IN_TIME) && !written);

    char head[2];
    char tail[8];
    struct iovec both[] = {{head, sizeof head}, {NULL, 0}, {tail, sizeof tail}};
    CHECK_EQUAL(co_readv(ends.in, both, 3, SOON), -ETIMEDOUT);
    put(ends.out, "hello");
    CHECK_EQUAL(co_readv(ends.in, both, 3, IN_TIME), 5);
    CHECK(!memcmp(head, "he", 2) && !memcmp(tail, "llo", 3));
}

TEST_EVERYWHERE(transfers, vectors_resume_in_the_middle_of_a_part)
{
    for_each_kind(move_vectors);
}

static void *await_input(void *fd)
{
    return AS_POINTER(co_wait_ready((int)AS_NUMBER(fd), POLLIN | POLLRDHUP, IN_TIME));
}

static void *await_room(void *fd)
{
    return AS_POINTER(co_wait_ready((int)AS_NUMBER(fd), POLLIN | POLLOUT, IN_TIME));
}

TEST_EVERYWHERE(transfers, readiness_is_a_level_and_consumes_nothing)
{
    struct ends ends = open_ends(UNIX);
    CHECK_EQUAL(co_wait_ready(ends.in, POLLIN, SOON), -ETIMEDOUT);
    CHECK_EQUAL(co_wait_ready(ends.in, POLLIN | POLLOUT, CO_NOWAIT), POLLOUT);
    CHECK_EQUAL(cancel_and_join(parked(await_input, ends.in)), -ECANCELED);
    co_task *waiter = parked(await_input, ends.in);
    size_t written = fill_up(ends.out);
    CHECK_EQUAL(join(waiter), POLLIN);
    CHECK_EQUAL(co_wait_ready(ends.in, POLLIN, IN_TIME), POLLIN);
    waiter = parked(await_room, ends.out);
    expect_pattern(ends.in, 0, written);
    CHECK_EQUAL(join(waiter), POLLOUT);
    waiter = parked(await_input, ends.in);
    CHECK_EQUAL(shutdown(ends.out, SHUT_WR), 0);
    CHECK_EQUAL(join(waiter), POLLIN | POLLRDHUP);
    CHECK_EQUAL(co_close(ends.out), 0);
    CHECK_EQUAL(co_wait_ready(ends.in, 0, IN_TIME), POLLHUP);
    CHECK_EQUAL(co_close(ends.in), 0);
}

static void *put_later(void *fd)
{
    co_sleep(CO_MS(5));
    put((int)AS_NUMBER(fd), "!");
    return NULL;
}

Test(transfers, need_no_runtime_on_a_plain_thread)
{
    struct ends ends = open_ends(TCP);
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, put_later, AS_POINTER(ends.out)), 0);
    CHECK_EQUAL(AS_NUMBER(read_byte(AS_POINTER(ends.in))), '!');
    pthread_join(thread, NULL);
    CHECK_EQUAL(co_worker_count(), 0);
}
