/* Buffered reading and writing. A reader, a writer or a stream is for one task at a time. Besides
 * the errors named here, the calls that wait give those of co_read and co_write. */
#ifndef COGO_BUFFERED_H
#define COGO_BUFFERED_H

#include <cogo/deadline.h>

#include <stdarg.h>
#include <stdio.h>
#include <sys/types.h>

/** Reads a byte stream by lines, records or counts. A call that fails consumes nothing, so it can
 * be repeated after -ETIMEDOUT. What a call points to lasts until the next call on the reader. */
typedef struct co_reader co_reader;

/** `limit` is the longest line, record or count that the reader takes, not counting a delimiter;
 * 0 means 64 KiB. The buffer starts small and grows only as bytes arrive. NULL: no memory. */
CO_API co_reader *co_reader_new(int fd, size_t limit);

/** Frees a reader, and leaves its descriptor open. NULL is ignored. */
CO_API void co_reader_free(co_reader *reader);

/** As co_read: up to `size` bytes, or 0 at the end of the stream. */
CO_API ssize_t co_reader_read(co_reader *reader, void *buffer, size_t size, co_deadline deadline);

/** Points `line` at the next line, with a NUL in place of its "\n" or "\r\n", and returns its
 * length. The last line needs no line end. Gives -EPIPE at the end of the stream, and -EMSGSIZE
 * for a line beyond the limit. */
CO_API ssize_t co_reader_line(co_reader *reader, char **line, co_deadline deadline);

/** Points `record` at the bytes before the next delimiter, with a NUL after them, returns their
 * number, and consumes the delimiter too. Gives -EPIPE at the end of the stream, -ENODATA if it
 * ends within a record, -EMSGSIZE for a record beyond the limit, and -EINVAL for an empty
 * delimiter. */
CO_API ssize_t co_reader_until(co_reader *reader, const void *delimiter, size_t delimiter_size,
                               char **record, co_deadline deadline);

/** Reads exactly `size` bytes and returns 0; a NULL `buffer` discards them. Gives -EPIPE at the end
 * of the stream, -ENODATA if it ends part of the way, and -EMSGSIZE if `size` is beyond the limit.
 */
CO_API int co_reader_exact(co_reader *reader, void *buffer, size_t size, co_deadline deadline);

/** Waits for at least `size` bytes, points `bytes` at all that are buffered, and returns their
 * number. It consumes nothing, and fails as co_reader_exact does. */
CO_API ssize_t co_reader_peek(co_reader *reader, const char **bytes, size_t size,
                              co_deadline deadline);

/** The number of bytes that have been read from the descriptor but not consumed. */
CO_API size_t co_reader_buffered(const co_reader *reader);

/** Gathers small writes into large ones. Bytes that it has taken stay buffered through any error,
 * so a later call goes on where a failed one stopped. */
typedef struct co_writer co_writer;

/** `capacity` is the size of the buffer; 0 means 4 KiB. NULL: no memory. */
CO_API co_writer *co_writer_new(int fd, size_t capacity);

/** Frees a writer without flushing it, and leaves its descriptor open. NULL is ignored. */
CO_API void co_writer_free(co_writer *writer);

/** Takes all `size` bytes and returns 0, or returns an error. `taken`, unless NULL, receives the
 * number sent or buffered either way. What is no larger than the capacity is taken whole or not at
 * all. */
CO_API int co_writer_write(co_writer *writer, const void *bytes, size_t size, size_t *taken,
                           co_deadline deadline);

/** Formats as printf does, and takes the whole text, however long, or on an error none of it.
 * Returns 0, -ENOMEM, or -EINVAL if it cannot be formatted. */
CO_API int co_writer_printf(co_writer *writer, co_deadline deadline, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/** As co_writer_printf, with a va_list. */
CO_API int co_writer_vprintf(co_writer *writer, co_deadline deadline, const char *format,
                             va_list arguments) __attribute__((format(printf, 3, 0)));

/** Sends all that is buffered. Returns 0 or an error. */
CO_API int co_writer_flush(co_writer *writer, co_deadline deadline);

/** The number of bytes that have been taken but not sent. */
CO_API size_t co_writer_buffered(const co_writer *writer);

/** As fdopen, for a stream whose reads and writes park only their task. Returns 0, -EBADF, -ENOMEM,
 * or -EINVAL for a mode that is malformed or that the descriptor does not allow. fclose closes the
 * descriptor.
 *
 * Cancellation and limits end its waits: the stdio call fails with errno ECANCELED or ETIMEDOUT,
 * and, as after any error, stdio may drop the bytes that it was moving. A socket's SO_RCVTIMEO and
 * SO_SNDTIMEO apply too, and give EAGAIN.
 *
 * stdio's locks belong to threads, so the stream has none: tasks that share it need a co_mutex,
 * not flockfile. For the same reason exit and fflush(NULL) pass it over. fileno gives -1. To read
 * and write a socket, open two streams, one on a dup. */
CO_API int co_fdopen(FILE **stream, int fd, const char *mode);

#endif
