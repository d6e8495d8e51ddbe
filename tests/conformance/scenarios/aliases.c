/* The names that _FORTIFY_SOURCE and _FILE_OFFSET_BITS=64 turn calls into. */
#include "../harness.h"

#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* Labels reach the fortified names whatever flags this file is compiled with. */
ssize_t checked_read(int, void *, size_t, size_t) __asm__("__read_chk");
ssize_t checked_pread(int, void *, size_t, off_t, size_t) __asm__("__pread_chk");
ssize_t checked_pread64(int, void *, size_t, off_t, size_t) __asm__("__pread64_chk");
ssize_t checked_recv(int, void *, size_t, size_t, int) __asm__("__recv_chk");
ssize_t checked_recvfrom(int, void *, size_t, size_t, int, void *,
                         void *) __asm__("__recvfrom_chk");
int checked_poll(struct pollfd *, nfds_t, int, size_t) __asm__("__poll_chk");
int checked_ppoll(struct pollfd *, nfds_t, void *, void *, size_t) __asm__("__ppoll_chk");
int checked_open(const char *, int) __asm__("__open_2");
int checked_open64(const char *, int) __asm__("__open64_2");
int checked_openat(int, const char *, int) __asm__("__openat_2");
int checked_openat64(int, const char *, int) __asm__("__openat64_2");

enum { CHECKED_WAYS = 5, OPEN_WAYS = 7 };

static int fd[2];

/* Asks for `count` items where there is room for one. */
static ssize_t call_checked(int way, size_t count)
{
    char c;
    struct pollfd watch = {fd[0], POLLIN, 0};
    switch (way) {
    case 0:
        return checked_read(fd[0], &c, count, 1);
    case 1:
        return checked_recv(fd[0], &c, count, 1, 0);
    case 2:
        return checked_recvfrom(fd[0], &c, count, 1, 0, NULL, NULL);
    case 3:
        return checked_poll(&watch, count, -1, sizeof watch);
    default:
        return checked_ppoll(&watch, count, NULL, NULL, sizeof watch);
    }
}

SCENARIO(fortified_calls_wait)
{
    for (int way = 0; way < CHECKED_WAYS; way++) {
        tcp_pair(fd);
        task *sender = soon(send_x, AS_ARG(fd[1]));
        CHECK(call_checked(way, 1) == 1);
        join(sender);
    }
}

SCENARIO(fortified_calls_still_check)
{
    tcp_pair(fd);
    for (int way = 0, status; way < CHECKED_WAYS; way++) {
        pid_t child = fork();
        if (child == 0) {
            close(STDERR_FILENO);
            _exit(call_checked(way, 2) < 0);
        }
        CHECK(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGABRT);
    }
}

static int open_for_writing(int way, const char *path)
{
    switch (way) {
    case 0:
        return checked_open(path, O_WRONLY);
    case 1:
        return checked_open64(path, O_WRONLY);
    case 2:
        return checked_openat(AT_FDCWD, path, O_WRONLY);
    case 3:
        return checked_openat64(AT_FDCWD, path, O_WRONLY);
    case 4:
        return open64(path, O_WRONLY);
    case 5:
        return openat64(AT_FDCWD, path, O_WRONLY);
    default:
        return creat64(path, 0600);
    }
}

static void open_for_reading(void *path)
{
    fd[0] = open(path, O_RDONLY);
}

SCENARIO(every_name_of_open_waits_for_a_fifo)
{
    const char *path = scratch_path("fifo");
    CHECK(mkfifo(path, 0600) == 0);
    for (int way = 0; way < OPEN_WAYS; way++) {
        task *reader = soon(open_for_reading, (void *)path);
        fd[1] = open_for_writing(way, path);
        join(reader);
        CHECK(close(fd[0]) == 0 && close(fd[1]) == 0);
    }
}

SCENARIO(the_large_file_names_work)
{
    const off64_t far = INT64_C(5) << 30;
    char c = 'x';
    struct iovec part = {&c, 1};
    int file = open64(scratch_path("sparse"), O_RDWR | O_CREAT, 0600);
    CHECK(pwrite64(file, "a", 1, far) == 1 && pwritev64(file, &part, 1, far + 1) == 1);
    CHECK(pwritev64v2(file, &part, 1, far + 2, 0) == 1);
    CHECK(pread64(file, &c, 1, far) == 1 && c == 'a');
    CHECK(preadv64(file, &part, 1, far + 1) == 1 && c == 'x');
    CHECK(checked_pread(file, &c, 1, far, 1) == 1 && c == 'a');
    CHECK(preadv64v2(file, &part, 1, far + 2, 0) == 1 && c == 'x');
    CHECK(checked_pread64(file, &c, 1, far, 1) == 1 && c == 'a');

    off64_t offset = far + 1;
    unix_pair(fd);
    wait_once(fd);
    CHECK(sendfile64(fd[1], file, &offset, 1) == 1);
    expect_x(AS_ARG(fd[0]));
    CHECK(fcntl64(fd[0], F_SETFL, O_NONBLOCK) == 0);
    CHECK_FAILS(read(fd[0], &c, 1), EAGAIN);
}
