#include "ends.h"

#include <pty.h>
#include <sys/stat.h>

static void open_fifo(int fds[2])
{
    char directory[] = "/tmp/cogo-XXXXXX";
    char path[sizeof directory + 8];
    CHECK(mkdtemp(directory));
    snprintf(path, sizeof path, "%s/fifo", directory);
    CHECK_EQUAL(mkfifo(path, 0600), 0);
    fds[0] = open(path, O_RDONLY | O_NONBLOCK);
    fds[1] = open(path, O_WRONLY);
    CHECK(!fcntl(fds[0], F_SETFL, 0) && !unlink(path) && !rmdir(directory));
}

struct ends open_ends(enum kind kind)
{
    int fds[2];
    struct termios raw = {0};
    cfmakeraw(&raw);
    if (kind == TCP)
        tcp_pair(fds);
    else if (kind == UNIX)
        unix_pair(fds);
    else if (kind == PIPE)
        CHECK_EQUAL(pipe(fds), 0);
    else if (kind == FIFO)
        open_fifo(fds);
    else
        CHECK_EQUAL(openpty(&fds[0], &fds[1], NULL, &raw, NULL), 0);
    if (kind <= UNIX)
        CHECK_EQUAL(setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &(int){40000}, sizeof(int)), 0);
    /* Left alone, this buffer grows as it is read, and may come to hold the whole pattern. */
    if (kind == TCP)
        CHECK_EQUAL(setsockopt(fds[0], SOL_SOCKET, SO_RCVBUF, &(int){65536}, sizeof(int)), 0);
    return (struct ends){fds[0], fds[1]};
}

void close_ends(struct ends ends)
{
    CHECK(!co_close(ends.in) && !co_close(ends.out));
}

void for_each_kind(void (*body)(struct ends ends))
{
    for (int i = 0; i < 2 * KINDS; i++) {
        int mode = i < KINDS ? 0 : O_NONBLOCK;
        struct ends ends = open_ends(i % KINDS);
        CHECK(!fcntl(ends.in, F_SETFL, mode) && !fcntl(ends.out, F_SETFL, mode));
        body(ends);
        CHECK_EQUAL(fcntl(ends.in, F_GETFL) & O_NONBLOCK, mode);
        CHECK_EQUAL(fcntl(ends.out, F_GETFL) & O_NONBLOCK, mode);
        close_ends(ends);
    }
}

static char pattern_bytes[PATTERN_SIZE];

__attribute__((constructor)) static void make_pattern(void)
{
    uint32_t state = 1;
    for (size_t i = 0; i < PATTERN_SIZE; i++) {
        state = state * 1664525 + 1013904223;
        pattern_bytes[i] = (char)('a' + (state >> 24) % 26);
    }
}

const char *pattern(void)
{
    return pattern_bytes;
}

void put(int fd, const char *text)
{
    CHECK_EQUAL(co_write(fd, text, strlen(text), NULL, IN_TIME), 0);
}

void expect_pattern(int fd, size_t start, size_t end)
{
    char buffer[30000];
    while (start < end) {
        ssize_t got =
            co_read(fd, buffer, end - start < sizeof buffer ? end - start : sizeof buffer, IN_TIME);
        CHECK(got > 0 && !memcmp(buffer, pattern() + start, (size_t)got));
        start += (size_t)got;
    }
}

size_t fill_up(int fd)
{
    size_t written;
    CHECK_EQUAL(co_write(fd, pattern(), PATTERN_SIZE, &written, SOON), -ETIMEDOUT);
    CHECK(written > 0 && written < PATTERN_SIZE);
    return written;
}

void *read_byte(void *fd)
{
    char byte;
    ssize_t got = co_read((int)AS_NUMBER(fd), &byte, 1, IN_TIME);
    return AS_POINTER(got == 1 ? byte : got);
}

void *write_pattern(void *fd)
{
    return AS_POINTER(co_write((int)AS_NUMBER(fd), pattern(), PATTERN_SIZE, NULL, IN_TIME));
}

void *read_pattern(void *fd)
{
    expect_pattern((int)AS_NUMBER(fd), 0, PATTERN_SIZE);
    return NULL;
}

co_task *parked(co_fn fn, intptr_t arg)
{
    co_task *task = spawn(fn, AS_POINTER(arg));
    await_parked(task);
    return task;
}

intptr_t cancel_and_join(co_task *task)
{
    co_cancel(task);
    return join(task);
}

int file_with(const void *bytes, size_t size)
{
    char path[] = "/tmp/cogo-XXXXXX";
    int fd = mkstemp(path);
    CHECK(fd >= 0 && !unlink(path));
    CHECK_EQUAL(pwrite(fd, bytes, size, 0), size);
    return fd;
}

const char *fresh_unix_name(void)
{
    static char name[64];
    snprintf(name, sizeof name, "@cogo-test-%d-%lld", getpid(), (long long)co_now());
    return name;
}
