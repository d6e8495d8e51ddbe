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
#include "sched/wait.h"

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

static ssize_t read_stream(void *cookie, char *buffer, size_t size)
{
    struct stream *stream = cookie;
    struct _pthread_cleanup_buffer *cleanups = begin_transfer(stream);
    return end_transfer(stream, cleanups, co_read(stream->fd, buffer, size, CO_FOREVER));
}

/* stdio takes a short count for an error. */
static ssize_t write_stream(void *cookie, const char *buffer, size_t size)
{
    struct stream *stream = cookie;
    size_t written;
    struct _pthread_cleanup_buffer *cleanups = begin_transfer(stream);
    end_transfer(stream, cleanups, co_write(stream->fd, buffer, size, &written, CO_FOREVER));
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
    *cookie = (struct stream){.fd = fd};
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
