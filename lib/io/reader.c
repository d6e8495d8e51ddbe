/* The buffered reader. Bytes leave the buffer only when a call succeeds. */
#include "base/memory.h"
#include "sched/wait.h"

#include <cogo/buffered.h>
#include <cogo/io.h>

#include <limits.h>
#include <string.h>

enum { FIRST_CAPACITY = 4 << 10, DEFAULT_LIMIT = 64 << 10 };

struct co_reader {
    int fd;
    size_t limit;
    char *bytes; /* has one byte beyond the capacity, to terminate a last line */
    size_t capacity;
    size_t start, end;
};

co_reader *co_reader_new(int fd, size_t limit)
{
    co_reader *reader = cogo_alloc(sizeof *reader);
    /* No buffer can be that large, and sums with the limit cannot overflow. */
    if (limit > SSIZE_MAX / 2)
        limit = SSIZE_MAX / 2;
    if (reader)
        *reader = (co_reader){.fd = fd, .limit = limit ? limit : DEFAULT_LIMIT};
    return reader;
}

void co_reader_free(co_reader *reader)
{
    if (reader)
        cogo_free(reader->bytes);
    cogo_free(reader);
}

size_t co_reader_buffered(const co_reader *reader)
{
    return reader->end - reader->start;
}

/* `most` is more than is buffered, and is all that the caller could need. */
static int make_room(co_reader *reader, size_t most)
{
    size_t buffered = co_reader_buffered(reader);
    if (reader->start) {
        memmove(reader->bytes, reader->bytes + reader->start, buffered);
        reader->start = 0;
        reader->end = buffered;
    }
    if (buffered < reader->capacity)
        return 0;
    size_t capacity = 2 * buffered < most ? 2 * buffered : most;
    if (capacity < FIRST_CAPACITY)
        capacity = FIRST_CAPACITY;
    char *bytes = cogo_realloc(reader->bytes, capacity + 1);
    if (!bytes)
        return -ENOMEM;
    reader->bytes = bytes;
    reader->capacity = capacity;
    return 0;
}

/* Adds at least one byte to the buffer. */
static int fill(co_reader *reader, size_t most, co_deadline deadline)
{
    int error = make_room(reader, most);
    if (error)
        return error;
    ssize_t got =
        co_read(reader->fd, reader->bytes + reader->end, reader->capacity - reader->end, deadline);
    if (got < 0)
        return (int)got;
    if (!got)
        return co_reader_buffered(reader) ? -ENODATA : -EPIPE;
    reader->end += (size_t)got;
    return 0;
}

static void consume(co_reader *reader, void *buffer, size_t size)
{
    if (buffer && size)
        memcpy(buffer, reader->bytes + reader->start, size);
    reader->start += size;
}

ssize_t co_reader_read(co_reader *reader, void *buffer, size_t size, co_deadline deadline)
{
    if (!wait_gate())
        return -ECANCELED;
    if (!buffer && size)
        return -EINVAL;
    if (size && !co_reader_buffered(reader)) {
        if (size >= FIRST_CAPACITY)
            return co_read(reader->fd, buffer, size, deadline);
        int error = fill(reader, size, deadline);
        if (error)
            return error == -EPIPE ? 0 : error;
    }
    if (size > co_reader_buffered(reader))
        size = co_reader_buffered(reader);
    consume(reader, buffer, size);
    return (ssize_t)size;
}

/* Returns the number of bytes before the delimiter, which is at most `limit`. */
static ssize_t find(co_reader *reader, const void *delimiter, size_t size, size_t limit,
                    co_deadline deadline)
{
    if (!wait_gate())
        return -ECANCELED;
    size_t most = limit + size;
    for (size_t searched = 0;;) {
        size_t span = co_reader_buffered(reader) < most ? co_reader_buffered(reader) : most;
        if (span >= size) {
            const char *first = reader->bytes + reader->start;
            const char *found = memmem(first + searched, span - searched, delimiter, size);
            if (found)
                return found - first;
            searched = span - size + 1;
        }
        int error = span == most ? -EMSGSIZE : fill(reader, most, deadline);
        if (error)
            return error;
    }
}

static ssize_t hand_out(co_reader *reader, char **record, size_t length, size_t consumed)
{
    *record = reader->bytes + reader->start;
    (*record)[length] = 0;
    reader->start += consumed;
    return (ssize_t)length;
}

ssize_t co_reader_until(co_reader *reader, const void *delimiter, size_t delimiter_size,
                        char **record, co_deadline deadline)
{
    if (!delimiter || !delimiter_size || !record)
        return -EINVAL;
    ssize_t length = find(reader, delimiter, delimiter_size, reader->limit, deadline);
    if (length < 0)
        return length;
    return hand_out(reader, record, (size_t)length, (size_t)length + delimiter_size);
}

ssize_t co_reader_line(co_reader *reader, char **line, co_deadline deadline)
{
    if (!line)
        return -EINVAL;
    ssize_t found = find(reader, "\n", 1, reader->limit + strlen("\r"), deadline);
    bool is_last = found == -ENODATA && co_reader_buffered(reader);
    if (found < 0 && !is_last)
        return found;
    size_t length = is_last ? co_reader_buffered(reader) : (size_t)found;
    size_t consumed = length + !is_last;
    if (!is_last && length && reader->bytes[reader->start + length - 1] == '\r')
        length--;
    return length > reader->limit ? -EMSGSIZE : hand_out(reader, line, length, consumed);
}

static int gather(co_reader *reader, size_t size, co_deadline deadline)
{
    if (!wait_gate())
        return -ECANCELED;
    int error = size > reader->limit ? -EMSGSIZE : 0;
    while (!error && co_reader_buffered(reader) < size)
        error = fill(reader, size, deadline);
    return error;
}

int co_reader_exact(co_reader *reader, void *buffer, size_t size, co_deadline deadline)
{
    int error = gather(reader, size, deadline);
    if (!error)
        consume(reader, buffer, size);
    return error;
}

ssize_t co_reader_peek(co_reader *reader, const char **bytes, size_t size, co_deadline deadline)
{
    int error = bytes ? gather(reader, size, deadline) : -EINVAL;
    if (error)
        return error;
    *bytes = reader->bytes ? reader->bytes + reader->start : "";
    return (ssize_t)co_reader_buffered(reader);
}
