/* Reading, writing and sending a file at an offset. Disk I/O cannot be interrupted, so it goes in
 * pieces, and the deadline and cancellation are looked at between them. */
#include "base/memory.h"
#include "base/sys.h"
#include "io/file.h"
#include "io/vectors.h"

#include <cogo/io.h>

#include <fcntl.h>
#include <signal.h>

enum { PIECE = 1 << 20, COPIED_PIECE = 64 << 10 };

static size_t at_most(size_t size, size_t most)
{
    return size < most ? size : most;
}

static int may_go_on(const struct io_call *call)
{
    if (!wait_gate())
        return -ECANCELED;
    return deadline_has_passed(call->deadline) ? -ETIMEDOUT : 0;
}

/* Returns 0 if it has moved all, or met the end of the file. */
static int move_at(int fd, enum direction direction, struct iovec whole, int64_t offset,
                   size_t *done, co_deadline deadline)
{
    struct io_call call;
    *done = 0;
    int error = offset < 0 ? -EINVAL : cogo_io_begin(&call, fd, direction, deadline);
    while (!error) {
        struct iovec piece = {*done ? (char *)whole.iov_base + *done : whole.iov_base,
                              at_most(whole.iov_len - *done, PIECE)};
        long moved = cogo_file_transfer(&call, &piece, 1, offset + (int64_t)*done);
        if (moved < 0)
            return (int)moved;
        *done += (size_t)moved;
        if (*done == whole.iov_len || (direction == READING && (size_t)moved < piece.iov_len))
            break;
        error = moved ? may_go_on(&call) : -EIO;
    }
    return error;
}

ssize_t co_pread(int fd, void *buffer, size_t size, int64_t offset, co_deadline deadline)
{
    size_t done;
    int error = move_at(fd, READING, (struct iovec){buffer, size}, offset, &done, deadline);
    return done ? (ssize_t)done : error;
}

int co_pwrite(int fd, const void *buffer, size_t size, int64_t offset, size_t *written,
              co_deadline deadline)
{
    size_t unwanted;
    return move_at(fd, WRITING, (struct iovec){(void *)buffer, size}, offset,
                   written ? written : &unwanted, deadline);
}

struct sending {
    struct io_call out, in;
    int64_t offset;
    size_t left;
    char *buffer;
};

/* From an attempt: sendfile might block. No system call gives this. */
enum { MUST_COPY = -4096 };

static bool is_cached(int file, int64_t offset)
{
    char byte;
    struct iovec one = {&byte, 1};
    return cogo_io_vectored(file, READING, &one, 1, offset, RWF_NOWAIT) >= 0;
}

/* sendfile has no MSG_NOSIGNAL, and raises SIGPIPE even if it had sent a part by then. */
static long send_without_signal(int socket, int file, int64_t offset, size_t size)
{
    uint64_t pipe_signal = UINT64_C(1) << (SIGPIPE - 1);
    uint64_t mask = 0;
    sys(SYS_rt_sigprocmask, SIG_BLOCK, &pipe_signal, &mask, sizeof mask);
    long sent = sys(SYS_sendfile, socket, file, &offset, size);
    if (sent == -EPIPE || (sent > 0 && (size_t)sent < size))
        sys(SYS_rt_sigtimedwait, &pipe_signal, NULL, &(struct timespec){0}, sizeof mask);
    sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    return sent;
}

/* Read-ahead fills the cache in order, so a piece whose two ends are there is taken to be. */
static long attempt_sendfile(struct io_call *call, void *arg)
{
    const struct sending *sending = arg;
    const struct watch *file = &sending->in.watch;
    if (!descriptor_enter(file->entry, file->generation))
        return -EBADF;
    size_t size = at_most(sending->left, PIECE);
    long sent = MUST_COPY;
    if (is_cached(file->entry->fd, sending->offset) &&
        is_cached(file->entry->fd, (int64_t)((uint64_t)sending->offset + size - 1)))
        sent = send_without_signal(io_fd(call), file->entry->fd, sending->offset, size);
    descriptor_leave(file->entry);
    return sent == -EINVAL ? MUST_COPY : sent;
}

static void advance(struct sending *sending, size_t sent)
{
    sending->offset += (int64_t)sent;
    sending->left -= sent;
}

/* Returns the number sent, 0 at the end of the file, or an error. */
static long send_piece(struct sending *sending, bool direct)
{
    long moved = direct ? cogo_io_retry(&sending->out, attempt_sendfile, sending) : MUST_COPY;
    if (moved > 0)
        advance(sending, (size_t)moved);
    if (moved != MUST_COPY)
        return moved;

    size_t size = at_most(sending->left, COPIED_PIECE);
    if (!sending->buffer && !(sending->buffer = cogo_alloc(size)))
        return -ENOMEM;
    struct iovec piece = {sending->buffer, size};
    moved = cogo_file_transfer(&sending->in, &piece, 1, sending->offset);
    if (moved <= 0)
        return moved;
    piece.iov_len = (size_t)moved;
    size_t sent;
    int error = cogo_io_write_all(&sending->out, &piece, 1, MSG_NOSIGNAL, &sent);
    advance(sending, sent);
    return error ? error : moved;
}

/* Only O_NONBLOCK keeps sendfile from blocking on a socket, and that is not ours to set. */
static bool takes_sendfile(struct io_call *out)
{
    long flags = sys(SYS_fcntl, io_fd(out), F_GETFL);
    return flags >= 0 && flags & O_NONBLOCK && cogo_io_classify(out->watch.entry) <= KIND_TCP;
}

int co_sendfile(int fd, int file, int64_t offset, size_t size, size_t *sent, co_deadline deadline)
{
    struct sending sending = {.offset = offset, .left = size};
    /* Both watches open before anything can switch. */
    long result = offset < 0 ? -EINVAL : watch_open(&sending.in.watch, file, EPOLLIN);
    if (!result)
        result = cogo_io_begin(&sending.out, fd, WRITING, deadline);
    sending.in.self = sending.out.self;
    bool direct = !result && takes_sendfile(&sending.out);
    while (!result && sending.left && (result = send_piece(&sending, direct)) > 0) {
        /* As in co_write, the deadline matters only once the call would wait. */
        result = !sending.left || wait_gate() ? 0 : -ECANCELED;
    }
    cogo_free(sending.buffer);
    if (sent)
        *sent = size - sending.left;
    return (int)result;
}
