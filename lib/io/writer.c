/* The buffered writer. */
#include "base/memory.h"
#include "sched/wait.h"

#include <cogo/buffered.h>
#include <cogo/io.h>

#include <limits.h>
#include <string.h>

enum { DEFAULT_CAPACITY = 4 << 10 };

struct co_writer {
    int fd;
    size_t capacity;
    /* `own`, or else an allocation that holds one text longer than the capacity until it is sent.
     * Each has a byte to spare for vsnprintf's terminator. */
    char *bytes;
    size_t start, end;
    char own[];
};

co_writer *co_writer_new(int fd, size_t capacity)
{
    if (!capacity)
        capacity = DEFAULT_CAPACITY;
    co_writer *writer = capacity > SSIZE_MAX ? NULL : cogo_alloc(sizeof *writer + capacity + 1);
    if (writer)
        *writer = (co_writer){.fd = fd, .capacity = capacity, .bytes = writer->own};
    return writer;
}

static void empty(co_writer *writer)
{
    if (writer->bytes != writer->own)
        cogo_free(writer->bytes);
    writer->bytes = writer->own;
    writer->start = writer->end = 0;
}

void co_writer_free(co_writer *writer)
{
    if (writer)
        empty(writer);
    cogo_free(writer);
}

size_t co_writer_buffered(const co_writer *writer)
{
    return writer->end - writer->start;
}

static size_t room(const co_writer *writer)
{
    return writer->end < writer->capacity ? writer->capacity - writer->end : 0;
}

/* Sends the buffer and then `more`, and stores how much of `more` went. */
static int send_with(co_writer *writer, struct iovec more, size_t *sent, co_deadline deadline)
{
    size_t buffered = co_writer_buffered(writer);
    struct iovec vector[] = {{writer->bytes + writer->start, buffered}, more};
    size_t written;
    int error = co_writev(writer->fd, vector, more.iov_len ? 2 : 1, &written, deadline);
    *sent = written > buffered ? written - buffered : 0;
    if (written < buffered)
        writer->start += written;
    else
        empty(writer);
    return error;
}

int co_writer_flush(co_writer *writer, co_deadline deadline)
{
    size_t none;
    if (!co_writer_buffered(writer))
        return wait_gate() ? 0 : -ECANCELED;
    return send_with(writer, (struct iovec){0}, &none, deadline);
}

int co_writer_write(co_writer *writer, const void *bytes, size_t size, size_t *taken,
                    co_deadline deadline)
{
    size_t unwanted;
    if (!taken)
        taken = &unwanted;
    *taken = 0;
    if (!wait_gate())
        return -ECANCELED;
    if (!bytes || !size)
        return size ? -EINVAL : 0;
    if (size > writer->capacity)
        return send_with(writer, (struct iovec){(void *)bytes, size}, taken, deadline);
    int error = size > room(writer) ? co_writer_flush(writer, deadline) : 0;
    if (error)
        return error;
    memcpy(writer->bytes + writer->end, bytes, size);
    writer->end += size;
    *taken = size;
    return 0;
}

/* Appends the text if it has no more than `space` bytes, and returns its length in any case. The
 * format may ask for errno, with %m. */
__attribute__((format(printf, 3, 0))) static int append(co_writer *writer, size_t space,
                                                        const char *format, va_list arguments)
{
    int saved = errno;
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(writer->bytes + writer->end, space + 1, format, copy);
    va_end(copy);
    errno = saved;
    if (length >= 0 && (size_t)length <= space)
        writer->end += (size_t)length;
    return length;
}

int co_writer_vprintf(co_writer *writer, co_deadline deadline, const char *format,
                      va_list arguments)
{
    if (!wait_gate())
        return -ECANCELED;
    size_t space = room(writer);
    int length = format ? append(writer, space, format, arguments) : -1;
    if (length < 0)
        return -EINVAL;
    if ((size_t)length <= space)
        return 0;
    int error = co_writer_flush(writer, deadline);
    if (error)
        return error;
    if ((size_t)length > writer->capacity) {
        char *larger = cogo_alloc((size_t)length + 1);
        if (!larger)
            return -ENOMEM;
        writer->bytes = larger;
    }
    /* Another task may have changed a string during the flush. */
    if (append(writer, (size_t)length, format, arguments) == length)
        return 0;
    empty(writer);
    return -EINVAL;
}

int co_writer_printf(co_writer *writer, co_deadline deadline, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int error = co_writer_vprintf(writer, deadline, format, arguments);
    va_end(arguments);
    return error;
}
