/* Compiled once for each name in calls.h, which NAME gives. */
#include "calls.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

#ifdef USES_COGO
#include <cogo/deadline.h>

/* The linker drops a library of which nothing is used. */
int64_t (*const use_of_cogo)(void) = co_now;
#endif

static long result_of(long result)
{
    return result < 0 ? -errno : result;
}

static long read_byte(int fd)
{
    /* A size that the compiler does not know makes _FORTIFY_SOURCE call __read_chk. */
    volatile size_t size = 1;
    char byte;
    return result_of(read(fd, &byte, size));
}

static ssize_t read_cookie(void *fd, char *buffer, size_t size)
{
    return read((int)(intptr_t)fd, buffer, size);
}

static long read_through_libc(int fd)
{
    FILE *stream =
        fopencookie((void *)(intptr_t)fd, "r", (cookie_io_functions_t){.read = read_cookie});
    long result = fgetc(stream) == EOF ? -errno : 1;
    (void)fclose(stream);
    return result;
}

static long read_stream(int fd)
{
    FILE *stream = fdopen(dup(fd), "r");
    char line[2];
    long result = fgets(line, sizeof line, stream) ? 1 : -errno;
    (void)fclose(stream);
    return result;
}

static long read_event(int fd)
{
    return result_of(eventfd_read(fd, &(eventfd_t){0}));
}

static long write_many(int fd, const void *bytes, size_t size)
{
    return result_of(write(fd, bytes, size));
}

static long write_byte(int fd)
{
    return write_many(fd, "x", 1);
}

static long accept_one(int fd)
{
    return result_of(accept(fd, NULL, NULL));
}

static long connect_once(const struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    long result = result_of(connect(fd, (const struct sockaddr *)address, sizeof *address));
    close(fd);
    return result == -EINPROGRESS ? 0 : result;
}

static long poll_all(struct pollfd *descriptors, size_t count, int milliseconds)
{
    return result_of(poll(descriptors, count, milliseconds));
}

static long select_one(int fd)
{
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(fd, &readable);
    return result_of(select(fd + 1, &readable, NULL, NULL, NULL));
}

static long epoll_one(int fd, int milliseconds)
{
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
    long result = result_of(epoll_wait(epoll, &event, 1, milliseconds));
    close(epoll);
    return result;
}

static long sleep_for(int milliseconds)
{
    return result_of(usleep((useconds_t)milliseconds * 1000));
}

const struct calls NAME = {read_byte,  write_byte, read_through_libc, read_stream,
                           read_event, write_many, accept_one,        connect_once,
                           poll_all,   select_one, epoll_one,         sleep_for};
