/* A FILE whose reads and writes park. A task then waits in the middle of a stdio call, which ties
 * itself to its thread in four ways:
 *
 * - The stream's lock would admit the worker's other tasks and block other workers. It is off.
 * - fflush(NULL) and exit walk a list of all streams, under a lock of the same kind, and would send
 *   a parked task's bytes a second time. The stream is taken off that list.
 * - printf and scanf link a record on the task's stack into the thread's clean-up list, which
 *   longjmp follows. The list leaves with the task, and comes back with it.
 * - The call keeps the addresses of errno and the locale. The task is pinned. */
#include "base/memory.h"
#include "base/sys.h"
#include "io/retry.h"

#include <cogo/buffered.h>
#include <cogo/io.h>

#include <fcntl.h>
#include <pthread.h>
#include <stdio_ext.h>
#include <string.h>

/* In glibc's ABI, though no longer in its headers. */
void _IO_un_link(FILE *stream);
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *record, void (*run)(void *), void *arg);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *record, int execute);

struct stream {
    int fd;
    bool is_socket;
    _Atomic bool busy;
};

static struct _pthread_cleanup_buffer *exchange_cleanups(struct _pthread_cleanup_buffer *list)
{
    struct _pthread_cleanup_buffer record;
    _pthread_cleanup_push(&record, NULL, NULL);
    struct _pthread_cleanup_buffer *before = record.__prev;
    record.__prev = list;
    _pthread_cleanup_pop(&record, 0);
    return before;
}

static void claim(struct stream *stream)
{
    if (atomic_exchange_explicit(&stream->busy, true, memory_order_relaxed))
        cogo_fatal(wait_self(), "a stream from co_fdopen is in use by another task; guard it with "
                                "a co_mutex");
}

static struct _pthread_cleanup_buffer *begin_transfer(struct stream *stream)
{
    claim(stream);
    co_pin_begin();
    return exchange_cleanups(NULL);
}

static long stdio_result(long result)
{
    if (result < 0)
        errno = (int)-result;
    return result < 0 ? -1 : result;
}

static long end_transfer(struct stream *stream, struct _pthread_cleanup_buffer *cleanups,
                         long result)
{
    exchange_cleanups(cleanups);
    co_pin_end();
    store_relaxed(&stream->busy, false);
    return stdio_result(result);
}

/* When the socket's own timeout ends a wait that begins now. */
static co_deadline timeout_of(const struct stream *stream, enum direction direction)
{
    int64_t timeout = stream->is_socket ? cogo_socket_timeout(stream->fd, direction) : NEVER;
    return timeout == NEVER ? CO_FOREVER : co_after(timeout);
}

/* The socket's timeout gives EAGAIN, as it does under fdopen, and a limit gives ETIMEDOUT. */
static long name_timeout(long result, co_deadline timeout)
{
    bool timed_out = result == -ETIMEDOUT && deadline_has_passed(timeout.ns) &&
                     timeout.ns < wait_deadline(wait_self(), CO_FOREVER);
    return timed_out ? -EAGAIN : result;
}

static ssize_t read_stream(void *cookie, char *buffer, size_t size)
{
    struct stream *stream = cookie;
    struct _pthread_cleanup_buffer *cleanups = begin_transfer(stream);
    co_deadline timeout = timeout_of(stream, READING);
    long result = name_timeout(co_read(stream->fd, buffer, size, timeout), timeout);
    return end_transfer(stream, cleanups, result);
}

/* stdio takes a short count for an error, so the timeout starts again if anything has moved. */
static ssize_t write_stream(void *cookie, const char *buffer, size_t size)
{
    struct stream *stream = cookie;
    size_t written = 0;
    size_t moved;
    long result;
    struct _pthread_cleanup_buffer *cleanups = begin_transfer(stream);
    do {
        co_deadline timeout = timeout_of(stream, WRITING);
        result = co_write(stream->fd, buffer + written, size - written, &moved, timeout);
        result = name_timeout(result, timeout);
        written += moved;
    } while (result == -EAGAIN && moved);
    end_transfer(stream, cleanups, result);
    return (ssize_t)written;
}

static int seek_stream(void *cookie, off64_t *offset, int whence)
{
    const struct stream *stream = cookie;
    long position = stdio_result(sys(SYS_lseek, stream->fd, *offset, whence));
    if (position < 0)
        return -1;
    *offset = position;
    return 0;
}

static int close_stream(void *cookie)
{
    struct stream *stream = cookie;
    claim(stream);
    int error = co_close(stream->fd);
    cogo_free(stream);
    return (int)stdio_result(error);
}

static int apply_mode(int fd, const char *mode)
{
    if (!*mode || !strchr("rwa", *mode))
        return -EINVAL;
    long flags = sys(SYS_fcntl, fd, F_GETFL);
    if (flags < 0)
        return (int)flags;
    int wanted = *mode == 'r' ? O_RDONLY : O_WRONLY;
    if ((flags & O_ACCMODE) != O_RDWR && ((flags & O_ACCMODE) != wanted || strchr(mode, '+')))
        return -EINVAL;
    return *mode == 'a' ? (int)sys(SYS_fcntl, fd, F_SETFL, flags | O_APPEND) : 0;
}

int co_fdopen(FILE **stream, int fd, const char *mode)
{
    int error = stream && mode ? apply_mode(fd, mode) : -EINVAL;
    if (error)
        return error;
    struct stream *cookie = cogo_alloc(sizeof *cookie);
    if (!cookie)
        return -ENOMEM;
    *cookie = (struct stream){.fd = fd, .is_socket = cogo_socket_option(fd, SO_TYPE) >= 0};
    int saved = errno;
    FILE *opened =
        fopencookie(cookie, mode,
                    (cookie_io_functions_t){read_stream, write_stream, seek_stream, close_stream});
    errno = saved;
    if (!opened) {
        cogo_free(cookie);
        return -ENOMEM;
    }
    _IO_un_link(opened);
    __fsetlocking(opened, FSETLOCKING_BYCALLER);
    *stream = opened;
    return 0;
}
