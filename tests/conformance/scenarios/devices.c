/* Pipes, FIFOs, terminals and the descriptors that deliver events. */
#include "../harness.h"

#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <termios.h>

static int fd[2];

static void send_bulk_through(void)
{
    task *reader = soon(expect_bulk, AS_ARG(fd[0]));
    CHECK(write(fd[1], bulk_data(), BULK) == BULK);
    join(reader);
    CHECK(!kernel_says_nonblocking(fd[0]) && !kernel_says_nonblocking(fd[1]));
}

static void expect_end_on_close(void)
{
    char c;
    task *closer = soon(close_fd, AS_ARG(fd[1]));
    CHECK(read(fd[0], &c, 1) == 0);
    join(closer);
}

SCENARIO(a_pipe_carries_more_than_its_buffer)
{
    CHECK(pipe(fd) == 0);
    send_bulk_through();
    expect_end_on_close();
}

SCENARIO(a_pipe_whose_reader_leaves_gives_a_count_and_then_epipe)
{
    CHECK(pipe(fd) == 0);
    int room = fcntl(fd[1], F_GETPIPE_SZ);
    task *closer = soon(close_fd, AS_ARG(fd[0]));
    ssize_t written = write(fd[1], bulk_data(), BULK);
    CHECK(written == room || (written == -1 && errno == EPIPE)); /* the closer may come first */
    CHECK_FAILS(write(fd[1], "x", 1), EPIPE);
    join(closer);
}

enum { WRITERS = 8, RECORDS = 40, RECORD = 3000 };

static void write_records(void *index)
{
    char record[RECORD];
    memset(record, AS_INT(index), sizeof record);
    for (int i = 0; i < RECORDS; i++)
        CHECK(write(fd[1], record, sizeof record) == sizeof record);
}

static void expect_whole_records(void *unused)
{
    char record[RECORD];
    for (int i = 0; i < WRITERS * RECORDS; i++) {
        CHECK(read(fd[0], record, sizeof record) == sizeof record);
        CHECK(memcmp(record, record + 1, sizeof record - 1) == 0);
    }
}

static void exchange_records(void)
{
    task *reader = soon(expect_whole_records, NULL);
    run_many(WRITERS, write_records);
    join(reader);
}

SCENARIO(small_pipe_writes_are_atomic)
{
    CHECK(pipe2(fd, O_CLOEXEC) == 0);
    exchange_records();
}

static const char *fifo;

static void make_fifo(void)
{
    fifo = scratch_path("fifo");
    CHECK(mkfifo(fifo, 0600) == 0);
}

static void open_end(void *end)
{
    fd[AS_INT(end)] = AS_INT(end) ? openat(AT_FDCWD, fifo, O_WRONLY) : open(fifo, O_RDONLY);
    CHECK(fd[AS_INT(end)] >= 0);
}

static void open_fifo(int first_end)
{
    make_fifo();
    task *other = soon(open_end, AS_ARG(!first_end));
    open_end(AS_ARG(first_end));
    join(other);
}

SCENARIO(a_fifo_opened_by_its_reader_first_carries_everything)
{
    open_fifo(0);
    wait_once(fd);
    send_bulk_through();
    expect_end_on_close();
}

SCENARIO(a_fifo_opened_by_its_writer_first_keeps_writes_atomic)
{
    char c = 0;
    open_fifo(1);
    exchange_records();
    CHECK_FAILS(read(fd[1], &c, 1), EBADF);
    CHECK_FAILS(write(fd[0], &c, 1), EBADF);
}

SCENARIO(creat_and_fopen_wait_for_a_fifos_other_end)
{
    make_fifo();
    task *other = soon(open_end, AS_ARG(0));
    CHECK(close(creat(fifo, 0600)) == 0);
    join(other);
    close(fd[0]);
    other = soon(open_end, AS_ARG(1));
    FILE *stream = fopen(fifo, "r");
    CHECK(stream && fclose(stream) == 0);
    join(other);
}

SCENARIO(a_nonblocking_fifo_never_waits)
{
    char c;
    make_fifo();
    CHECK_FAILS(open(fifo, O_WRONLY | O_NONBLOCK), ENXIO);
    fd[0] = open(fifo, O_RDONLY | O_NONBLOCK);
    CHECK(read(fd[0], &c, 1) == 0);
    fd[1] = open(fifo, O_WRONLY | O_NONBLOCK);
    CHECK_FAILS(read(fd[0], &c, 1), EAGAIN);
    CHECK(write(fd[1], bulk_data(), BULK) == fcntl(fd[1], F_GETPIPE_SZ));
}

SCENARIO(a_fifo_that_never_had_a_writer_is_at_its_end)
{
    char c;
    make_fifo();
    fd[0] = open(fifo, O_RDONLY | O_NONBLOCK);
    set_nonblocking(fd[0], false);
    CHECK(read(fd[0], &c, 1) == 0);
}

SCENARIO(a_terminal_carries_more_than_its_buffer)
{
    terminal_pair(fd);
    wait_once(fd);
    int slave = fd[0];
    fd[0] = fd[1];
    fd[1] = slave;
    send_bulk_through();
    char c;
    task *closer = soon(close_fd, AS_ARG(slave));
    CHECK_FAILS(read(fd[0], &c, 1), EIO);
    join(closer);
}

static void set_terminal(tcflag_t local, cc_t least, cc_t tenths)
{
    struct termios mode;
    CHECK(tcgetattr(fd[0], &mode) == 0);
    mode.c_lflag = local;
    mode.c_cc[VMIN] = least;
    mode.c_cc[VTIME] = tenths;
    CHECK(tcsetattr(fd[0], TCSANOW, &mode) == 0);
}

static void type_a_line(void *to)
{
    send_x_twice(to);
    CHECK(write(AS_INT(to), "\n", 1) == 1);
}

static void read_nothing(void *from)
{
    char c;
    CHECK(read(AS_INT(from), &c, 1) == 0);
}

SCENARIO(a_terminal_read_follows_the_terminals_mode)
{
    char line[8];
    terminal_pair(fd);
    set_terminal(ICANON, 1, 0);
    task *typist = soon(type_a_line, AS_ARG(fd[1]));
    CHECK(read(fd[0], line, sizeof line) == 3);
    join(typist);
    set_terminal(0, 2, 200);
    typist = soon(send_x_twice, AS_ARG(fd[1]));
    CHECK(read(fd[0], line, sizeof line) == 2);
    join(typist);
    set_terminal(0, 0, 0);
    read_nothing(AS_ARG(fd[0]));
    set_terminal(0, 0, 1);
    repeat_until_another_runs(read_nothing, AS_ARG(fd[0]));
}

static void post_seven(void *event)
{
    CHECK(eventfd_write(AS_INT(event), 7) == 0);
}

SCENARIO(eventfd_read_waits)
{
    eventfd_t value;
    int event = eventfd(0, 0);
    task *poster = soon(post_seven, AS_ARG(event));
    CHECK(read(event, &value, sizeof value) == sizeof value && value == 7);
    join(poster);
    poster = soon(post_seven, AS_ARG(event));
    CHECK(eventfd_read(event, &value) == 0 && value == 7);
    join(poster);
    CHECK_FAILS(eventfd_read(eventfd(0, EFD_NONBLOCK), &value), EAGAIN);
}

static void take_one(void *index)
{
    eventfd_t value;
    CHECK(eventfd_read(fd[0], &value) == 0 && value > 0);
}

SCENARIO(an_eventfd_semaphore_serves_many)
{
    fd[0] = eventfd(0, EFD_SEMAPHORE);
    task *poster = soon(post_seven, AS_ARG(fd[0]));
    run_many(7, take_one);
    join(poster);
}

SCENARIO(eventfd_write_waits_for_room)
{

    fd[0] = eventfd(0, 0);
    CHECK(eventfd_write(fd[0], UINT64_MAX - 1) == 0);
    task *reader = soon(take_one, NULL);
    post_seven(AS_ARG(fd[0]));
    join(reader);
}

static void arm_timer(void *timer)
{
    CHECK(timerfd_settime(AS_INT(timer), 0, &(struct itimerspec){.it_value = {0, 1000}}, NULL) ==
          0);
}

SCENARIO(timerfd_read_waits)
{
    uint64_t ticks = 0;
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    task *armer = soon(arm_timer, AS_ARG(timer));
    CHECK(read(timer, &ticks, sizeof ticks) == sizeof ticks && ticks == 1);
    join(armer);
}

SCENARIO(a_call_that_a_device_refuses_does_not_wait)
{
    uint64_t value = 0;
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    if (preadv2(timer, &(struct iovec){&value, sizeof value}, 1, -1, RWF_NOWAIT) < 0 &&
        errno == EOPNOTSUPP)
        skip();
    CHECK_FAILS(write(timer, &value, sizeof value), EINVAL);
    CHECK_FAILS(read(eventfd(0, 0), &value, 1), EINVAL);
}

static void send_blocked_signal(void *unused)
{
    CHECK(kill(getpid(), BLOCKED_SIGNAL) == 0);
}

SCENARIO(signalfd_read_waits)
{
    struct signalfd_siginfo info;
    sigset_t set = only_signal(BLOCKED_SIGNAL);
    int signals = signalfd(-1, &set, 0);
    task *sender = soon(send_blocked_signal, NULL);
    CHECK(read(signals, &info, sizeof info) == sizeof info && info.ssi_signo == BLOCKED_SIGNAL);
    join(sender);
}

static void change_mode(void *path)
{
    CHECK(chmod(path, 0400) == 0);
}

SCENARIO(inotify_read_waits)
{
    struct inotify_event event;
    make_fifo();
    int watcher = inotify_init();
    CHECK(inotify_add_watch(watcher, fifo, IN_ATTRIB) >= 0);
    task *changer = soon(change_mode, (void *)fifo);
    CHECK(read(watcher, &event, sizeof event) == sizeof event && event.mask == IN_ATTRIB);
    join(changer);
    CHECK_FAILS(read(inotify_init1(IN_NONBLOCK), &event, sizeof event), EAGAIN);
}

SCENARIO(devices_that_cannot_be_polled_work)
{
    char bytes[64] = {1};
    CHECK(read(open("/dev/zero", O_RDONLY), bytes, sizeof bytes) == sizeof bytes && !bytes[0]);
    CHECK(read(open("/dev/urandom", O_RDONLY), bytes, sizeof bytes) == sizeof bytes);
    CHECK(read(open("/proc/self/stat", O_RDONLY), bytes, sizeof bytes) == sizeof bytes);
    CHECK(write(open("/dev/null", O_WRONLY), bulk_data(), BULK) == BULK);
    CHECK_FAILS(write(open("/dev/full", O_WRONLY), "x", 1), ENOSPC);
    CHECK_FAILS(read(open("/", O_RDONLY), bytes, 1), EISDIR);
}
