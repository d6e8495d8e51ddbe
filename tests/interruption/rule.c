/* What a cancellation or a limit does to the hooked calls of a program, and of its libraries. */
#include "../io/ends.h"
#include "calls.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/socket.h>

/* Far longer than a test may take. */
enum { HOUR = 3600000 };

static co_deadline limit_soon(void)
{
    return co_limit_begin(SOON);
}

/* The value of a call under a limit that passes while it waits, or just before. */
#define LIMITED(call)                     \
    (__extension__({                      \
        co_deadline outer = limit_soon(); \
        long outcome = (call);            \
        co_limit_end(outer);              \
        outcome;                          \
    }))

static long poll_one(const struct calls *calls, int fd, int milliseconds)
{
    return calls->poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds);
}

static struct ends blocking_ends(enum kind kind)
{
    (void)signal(SIGPIPE, SIG_IGN);
    struct ends ends = open_ends(kind);
    CHECK(!fcntl(ends.in, F_SETFL, 0) && !fcntl(ends.out, F_SETFL, 0));
    return ends;
}

static struct ends nonblocking_ends(enum kind kind)
{
    struct ends ends = open_ends(kind);
    CHECK(!fcntl(ends.in, F_SETFL, O_NONBLOCK) && !fcntl(ends.out, F_SETFL, O_NONBLOCK));
    return ends;
}

/* The late answer is sent, and must never be read. */
static void expect_dead_and_close(struct ends ends)
{
    (void)program.write(ends.out);
    CHECK_EQUAL(library.read(ends.in), -ECONNRESET);
    CHECK_EQUAL(library.write(ends.in), -ECONNRESET);
    close_ends(ends);
}

static void expect_whole_and_close(struct ends ends)
{
    co_shield_begin();
    CHECK_EQUAL(program.write(ends.out), 1);
    CHECK_EQUAL(poll_one(&program, ends.in, HOUR), 1);
    CHECK_EQUAL(library.read(ends.in), 1);
    co_shield_end();
    close_ends(ends);
}

TEST_IN_TASKS(nothing_to_wait_for, is_never_failed)
{
    int file = file_with("0123", 4);
    int event = eventfd(0, 0);
    struct ends pipe = nonblocking_ends(PIPE);
    struct ends blocking = blocking_ends(TCP);
    co_cancel(co_self());
    char byte;
    CHECK(pread(file, &byte, 1, 2) == 1 && byte == '2' && program.write(file) == 1);
    CHECK(!fsync(file) && !fdatasync(file) && !flock(file, LOCK_EX));
    CHECK_EQUAL(eventfd_write(event, 1), 0);
    CHECK_EQUAL(program.read(pipe.in), -EAGAIN);
    CHECK(program.write(pipe.out) == 1 && program.read(pipe.in) == 1);
    CHECK_EQUAL(send(blocking.out, "x", 1, MSG_DONTWAIT), 1);
    CHECK(poll_one(&program, event, 0) == 1 && program.epoll(event, 0) == 1);
    CHECK_EQUAL(program.sleep(0), 0);
    CHECK_EQUAL(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){0, 1}, NULL), 0);
    CHECK(!close(file) && !close(event));
    close_ends(pipe);
    close_ends(blocking);
}

TEST_IN_TASKS(the_program, may_read_again_after_a_timeout)
{
    const struct calls *own[] = {&program, &library_that_links_cogo};
    for (int i = 0; i < 2; i++) {
        for (enum kind kind = 0; kind < KINDS; kind++) {
            struct ends ends = blocking_ends(kind);
            CHECK_EQUAL(LIMITED(own[i]->read(ends.in)), -ETIMEDOUT);
            CHECK_EQUAL(LIMITED(poll_one(own[i], ends.in, -1)), -ETIMEDOUT);
            CHECK_EQUAL(LIMITED(own[i]->epoll(ends.in, -1)), -ETIMEDOUT);
            expect_whole_and_close(ends);
        }
    }
}

TEST_IN_TASKS(the_program, is_refused_every_poll_once_cancelled)
{
    struct ends ends = blocking_ends(PIPE);
    put(ends.out, "x");
    co_cancel(co_self());
    for (int i = 0; i < 100; i++)
        CHECK_EQUAL(poll_one(&program, ends.in, HOUR), -ECANCELED);
    close_ends(ends);
}

/* As Asio does, which is compiled into the program. */
TEST_IN_TASKS(the_program, sees_its_events_if_its_loop_ignores_failures)
{
    int event = eventfd(1, 0);
    co_cancel(co_self());
    int failures = 0;
    while (program.epoll(event, -1) == -ECANCELED)
        CHECK(++failures < 100);
    CHECK(failures > 0 && !close(event));
}

TEST_IN_TASKS(a_library, loses_the_connection_that_it_was_reading)
{
    const struct calls *libraries[] = {&library, &fortified_library};
    for (int i = 0; i < 2; i++) {
        for (enum kind kind = TCP; kind <= FIFO; kind++) {
            struct ends ends = blocking_ends(kind);
            CHECK_EQUAL(LIMITED(libraries[i]->read(ends.in)), -ETIMEDOUT);
            expect_dead_and_close(ends);
        }
    }
}

TEST_IN_TASKS(a_call, that_libc_or_cogo_passes_on_belongs_to_their_caller)
{
    struct ends ends = blocking_ends(TCP);
    CHECK_EQUAL(LIMITED(program.read_through_libc(ends.in)), -ETIMEDOUT);
    expect_whole_and_close(ends);
    ends = blocking_ends(TCP);
    CHECK_EQUAL(LIMITED(library.read_through_libc(ends.in)), -ETIMEDOUT);
    expect_dead_and_close(ends);

    int event = eventfd(0, 0);
    CHECK_EQUAL(LIMITED(program.read_event(event)), -ETIMEDOUT);
    CHECK(LIMITED(library.read_event(event)) == -EINTR && !close(event));
}

static void *read_streams(void *unused)
{
    struct ends ends = blocking_ends(TCP);
    CHECK_EQUAL(LIMITED(program.read_stream(ends.in)), -ETIMEDOUT);
    expect_whole_and_close(ends);
    const struct calls *libraries[] = {&library, &fortified_library};
    for (int i = 0; i < 2; i++) {
        ends = blocking_ends(TCP);
        CHECK_EQUAL(LIMITED(libraries[i]->read_stream(ends.in)), -ETIMEDOUT);
        CHECK_EQUAL(program.read(ends.out), -ECONNRESET);
        close_ends(ends);
    }
    return unused;
}

/* Only a task with an identity of its own parks in stdio. */
Test(a_library, loses_the_connection_that_it_was_reading_through_stdio)
{
#ifdef COGO_UCONTEXT
    cr_skip_test("there are no thread identities");
#endif
    join(spawn(read_streams, NULL));
}

static void *read_in_library(void *fd)
{
    return AS_POINTER(library.read((int)AS_NUMBER(fd)));
}

TEST_IN_TASKS(a_library, that_is_cancelled_resets_its_peer)
{
    struct ends ends = blocking_ends(TCP);
    CHECK_EQUAL(cancel_and_join(parked(read_in_library, ends.in)), -ECANCELED);
    CHECK_EQUAL(program.read(ends.out), -ECONNRESET);
    expect_dead_and_close(ends);
}

TEST_IN_TASKS(a_library, cannot_go_on_after_half_a_message)
{
    for (enum kind kind = TCP; kind <= FIFO; kind++) {
        struct ends ends = blocking_ends(kind);
        long sent = LIMITED(library.write_many(ends.out, pattern(), PATTERN_SIZE));
        CHECK(sent > 0 && sent < PATTERN_SIZE);
        CHECK_EQUAL(library.write(ends.out), -ECONNRESET);
        close_ends(ends);
    }
}

TEST_IN_TASKS(a_library, loses_a_line_or_a_datagram_socket_on_which_it_has_asked)
{
    int pair[2];
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), 0);
    struct ends asked[] = {{pair[0], pair[1]}, blocking_ends(TERMINAL)};
    for (int i = 0; i < 2; i++) {
        CHECK_EQUAL(library.write(asked[i].in), 1);
        CHECK_EQUAL(LIMITED(library.read(asked[i].in)), -ETIMEDOUT);
        expect_dead_and_close(asked[i]);
    }
}

TEST_IN_TASKS(a_library, that_polls_finds_its_connection_broken_and_its_wake_ups_whole)
{
    struct ends connection = nonblocking_ends(TCP);
    struct ends wake_ups = nonblocking_ends(UNIX);
    struct pollfd both[] = {{wake_ups.in, POLLIN, 0}, {connection.in, POLLIN, 0}};
    CHECK_EQUAL(LIMITED(library.poll(both, 2, -1)), 1);
    CHECK(!both[0].revents && both[1].revents & POLLIN);
    expect_dead_and_close(connection);
    expect_whole_and_close(wake_ups);

    connection = nonblocking_ends(TCP);
    CHECK_EQUAL(LIMITED(library.select(connection.in)), 1);
    expect_dead_and_close(connection);
}

TEST_IN_TASKS(a_library, that_polls_loses_a_pipe_that_carries_data)
{
    struct ends ends = blocking_ends(PIPE);
    CHECK_EQUAL(LIMITED(poll_one(&library, ends.in, -1)), -ETIMEDOUT);
    expect_dead_and_close(ends);

    /* The other end is in transit, which is as good as in another process. */
    struct ends carrier = blocking_ends(UNIX);
    ends = nonblocking_ends(PIPE);
    struct {
        struct cmsghdr header;
        int fd;
    } passed = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, ends.out};
    struct msghdr message = {.msg_iov = &(struct iovec){"x", 1},
                             .msg_iovlen = 1,
                             .msg_control = &passed,
                             .msg_controllen = sizeof passed};
    CHECK(sendmsg(carrier.out, &message, 0) == 1 && !close(ends.out));
    CHECK_EQUAL(LIMITED(poll_one(&library, ends.in, -1)), -ETIMEDOUT);
    CHECK(library.read(ends.in) == -ECONNRESET && !close(ends.in));
    close_ends(carrier);
}

TEST_IN_TASKS(a_library, that_waits_for_wake_ups_gets_eintr_and_loses_none)
{
    struct ends ends = nonblocking_ends(PIPE);
    int far = fcntl(ends.out, F_DUPFD, ends.out + 20);
    CHECK_EQUAL(close(ends.out), 0);
    ends.out = far;
    CHECK_EQUAL(LIMITED(poll_one(&library, ends.in, -1)), -EINTR);
    expect_whole_and_close(ends);

    ends = nonblocking_ends(TCP);
    CHECK_EQUAL(LIMITED(library.epoll(ends.in, -1)), -EINTR);
    expect_whole_and_close(ends);
}

TEST_ON_ONE_WORKER(a_library, that_retries_after_eintr_waits_and_keeps_its_timeout)
{
    int event = eventfd(0, 0);
    co_cancel(co_self());
    CHECK_EQUAL(poll_one(&library, event, 150), -EINTR);
    CHECK_EQUAL(poll_one(&library, event, 150), 0);
    /* A wait with no timeout still ends, but not at once each time. */
    int64_t began = co_now();
    CHECK(poll_one(&library, event, -1) == -EINTR && poll_one(&library, event, -1) == -EINTR);
    CHECK(co_now() - began >= CO_MS(100) && !close(event));
}

static void *read_event(void *fd)
{
    int retries = 0;
    co_interrupt_begin(CO_INTERRUPT_BREAK);
    co_cancel(co_self());
    eventfd_t value;
    for (; eventfd_read((int)AS_NUMBER(fd), &value); retries++)
        CHECK_EQUAL(errno, EINTR);
    return AS_POINTER(retries);
}

TEST_ON_ONE_WORKER(a_library, that_reads_an_eventfd_gets_eintr_and_then_waits)
{
    int event = eventfd(0, 0);
    co_task *reader = parked(read_event, event);
    CHECK_EQUAL(eventfd_write(event, 1), 0);
    CHECK(join(reader) == 2 && !close(event));
}

TEST_IN_TASKS(a_library, keeps_its_listener)
{
    struct sockaddr_in address;
    int listener = tcp_listener(&address);
    CHECK_EQUAL(fcntl(listener, F_SETFL, 0), 0);
    CHECK_EQUAL(LIMITED(library.accept(listener)), -ETIMEDOUT);
    CHECK_EQUAL(LIMITED(poll_one(&library, listener, -1)), -ETIMEDOUT);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    CHECK(!close((int)library.accept(listener)) && !close(client) && !close(listener));
}

TEST_IN_TASKS(a_library, cannot_reconnect_to_send_its_request_again)
{
    struct sockaddr_in server, another;
    int listeners[] = {tcp_listener(&server), tcp_listener(&another)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(connect(fd, (struct sockaddr *)&server, sizeof server), 0);
    co_deadline outer = co_limit_begin(CO_NOWAIT);
    CHECK_EQUAL(library.connect(&server), 0);
    CHECK_EQUAL(library.read(fd), -ETIMEDOUT);
    CHECK_EQUAL(library.connect(&server), -ETIMEDOUT);
    CHECK(!library.connect(&another) && !program.connect(&server));
    co_shield_begin();
    CHECK_EQUAL(library.connect(&server), 0);
    co_shield_end();
    co_limit_end(outer);
    outer = co_limit_begin(CO_NOWAIT);
    CHECK_EQUAL(library.connect(&server), 0);
    co_limit_end(outer);
    CHECK(!close(fd) && !close(listeners[0]) && !close(listeners[1]));
}

TEST_ON_ONE_WORKER(a_library, that_is_cancelled_may_wake_others_but_its_loops_end)
{
    struct ends ends = blocking_ends(PIPE);
    CHECK(fcntl(ends.out, F_SETPIPE_SZ, 65536) > 0);
    co_cancel(co_self());
    for (int i = 0; i < 1000; i++)
        CHECK_EQUAL(library.write(ends.out), 1);
    int bytes = 0;
    while (library.read(ends.in) == 1)
        bytes++;
    CHECK(bytes > 0 && bytes < 1000);
    expect_dead_and_close(ends);
    CHECK_EQUAL(library.sleep(HOUR), -ECANCELED);
    CHECK_EQUAL(library.poll(NULL, 0, HOUR), -ECANCELED);

    ends = blocking_ends(UNIX);
    char byte;
    for (bytes = 0; library.write(ends.out) == 1; bytes++)
        CHECK(recv(ends.in, &byte, 1, MSG_DONTWAIT) == 1 && bytes < 100000);
    close_ends(ends);
}

TEST_ON_ONE_WORKER(a_broken_pipe, is_dead_on_a_plain_thread_too)
{
    struct ends ends = blocking_ends(PIPE);
    CHECK_EQUAL(LIMITED(library.read(ends.in)), -ETIMEDOUT);
    put(ends.out, "late");
    pthread_t thread;
    void *result;
    CHECK(!pthread_create(&thread, NULL, read_in_library, AS_POINTER(ends.in)));
    CHECK(!pthread_join(thread, &result) && AS_NUMBER(result) == -ECONNRESET);
    close_ends(ends);
    expect_whole_and_close(blocking_ends(PIPE));
}

TEST_ON_ONE_WORKER(standard_input, is_never_broken)
{
    struct ends ends = blocking_ends(PIPE);
    CHECK(dup2(ends.in, STDIN_FILENO) == STDIN_FILENO && !close(ends.in));
    CHECK_EQUAL(LIMITED(library.read(STDIN_FILENO)), -ETIMEDOUT);
    put(ends.out, "x");
    CHECK_EQUAL(library.read(STDIN_FILENO), 1);
}

TEST_IN_TASKS(a_stretch, chooses_whatever_the_caller_and_nests)
{
    struct ends ends = blocking_ends(TCP);
    co_interrupt_mode first = co_interrupt_begin(CO_INTERRUPT_BREAK);
    co_interrupt_mode second = co_interrupt_begin(CO_INTERRUPT_FAIL);
    CHECK(first == CO_INTERRUPT_DEFAULT && second == CO_INTERRUPT_BREAK);
    CHECK_EQUAL(LIMITED(library.read(ends.in)), -ETIMEDOUT);
    expect_whole_and_close(ends);
    co_interrupt_end(second);

    ends = blocking_ends(TCP);
    CHECK_EQUAL(LIMITED(program.read(ends.in)), -ETIMEDOUT);
    expect_dead_and_close(ends);
    co_interrupt_end(first);

    ends = blocking_ends(TCP);
    CHECK_EQUAL(LIMITED(program.read(ends.in)), -ETIMEDOUT);
    expect_whole_and_close(ends);
}

static void *read_deferring(void *fd)
{
    co_deadline outer = co_limit_begin(CO_NOWAIT);
    co_interrupt_mode mode = co_interrupt_begin(CO_INTERRUPT_DEFER);
    CHECK_EQUAL(library.read((int)AS_NUMBER(fd)), 1);
    co_interrupt_end(mode);
    co_limit_end(outer);
    return AS_POINTER(co_checkpoint());
}

TEST_IN_TASKS(a_stretch, may_defer_an_interruption_to_its_end)
{
    struct ends ends = blocking_ends(TCP);
    co_task *reader = parked(read_deferring, ends.in);
    co_cancel(reader);
    put(ends.out, "x");
    CHECK_EQUAL(join(reader), -ECANCELED);
    expect_whole_and_close(ends);
}

static void choose_no_mode(void)
{
    co_interrupt_begin((co_interrupt_mode)(CO_INTERRUPT_DEFER + 1));
}

Test(a_stretch, of_no_mode_aborts)
{
    const char *message = run_in_child(choose_no_mode, SIGABRT);
    cr_assert(strstr(message, "co_interrupt_begin"), "%s", message);
}
