/* Moving data from one descriptor to another. The kernel can be told not to wait for a pipe, but
 * not for a socket or a terminal that is in blocking mode. Such a source is read once it is ready.
 * Readiness says too little about such a sink, so that gets a copy, by write, and only what it has
 * taken is then taken from the source. */
#include "hooks/hook.h"

#include "base/memory.h"
#include "base/sys.h"
#include "hooks/remainder.h"
#include "io/device.h"
#include "io/file.h"
#include "offload/offload.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <unistd.h>

HOOK_FILE(splices);

enum { CHUNK = 64 << 10, LONGEST_MOVE = 0x7ffff000 };

struct end {
    int fd;
    off_t *offset; /* or NULL */
    struct libc_call call;
    bool is_pipe, is_file, blocks, appends;
    bool is_refused; /* the kernel fails the call when it comes to this end */
};

/* A call of sendfile, splice, tee or copy_file_range. */
struct move {
    long number;
    struct end from, to;
    size_t size;
    unsigned flags;
    bool was_sendfile; /* and has been made a splice */
};

static long call_kernel(const struct move *move, off_t *from_offset, off_t *to_offset, size_t size,
                        unsigned flags)
{
    if (move->number == SYS_sendfile)
        return sys(SYS_sendfile, move->to.fd, move->from.fd, from_offset, size);
    if (move->number == SYS_tee)
        return sys(SYS_tee, move->from.fd, move->to.fd, size, flags);
    return sys(move->number, move->from.fd, from_offset, move->to.fd, to_offset, size, flags);
}

/* A sendfile into a pipe gets a descriptor of its own, in non-blocking mode. From a file, that is
 * because Linux 5.10 would wait until the pipe has taken all. From a socket it has been made a
 * splice, after which the kernel would refuse RWF_NOWAIT on the program's descriptor. */
static long send_into_pipe(const struct move *move, off_t *from_offset, size_t size, unsigned flags)
{
    long ours = cogo_device_open_again(&move->to.call.io);
    struct move redirected = {
        move->number, {.fd = move->from.fd}, {.fd = move->to.fd}, .size = size};
    if (ours >= 0)
        redirected.to.fd = (int)ours;
    long moved = call_kernel(&redirected, from_offset, NULL, size, flags);
    if (ours >= 0)
        sys(SYS_close, ours);
    return moved;
}

/* A splice that may never reach the kernel has that effect through one that fails. */
static void mark_as_spliced(const struct end *pipe)
{
    const struct watch *watch = &pipe->call.io.watch;
    if (!descriptor_enter(watch->entry, watch->generation))
        return;
    sys(SYS_splice, pipe->fd, NULL, pipe->fd, NULL, 1, SPLICE_F_NONBLOCK);
    descriptor_leave(watch->entry);
}

static long move_now(const struct move *move, off_t *from_offset, off_t *to_offset, size_t size,
                     unsigned flags)
{
    const struct watch *from = &move->from.call.io.watch;
    const struct watch *to = &move->to.call.io.watch;
    if (!descriptor_enter(from->entry, from->generation))
        return -EBADF;
    long moved = -EBADF;
    if (descriptor_enter(to->entry, to->generation)) {
        bool fills_pipe = move->number == SYS_sendfile && move->from.is_file && move->to.is_pipe &&
                          move->to.blocks;
        moved = move->was_sendfile || (fills_pipe && size)
                    ? send_into_pipe(move, from_offset, size, flags)
                    : call_kernel(move, from_offset, to_offset, size, flags);
        descriptor_leave(to->entry);
    }
    descriptor_leave(from->entry);
    return moved;
}

static int open_end(struct end *end, enum direction direction)
{
    int error = cogo_call_open(&end->call, end->fd, direction);
    long mode = error ? error : sys(SYS_fcntl, end->fd, F_GETFL);
    if (mode < 0)
        return (int)mode;
    if ((mode & O_ACCMODE) == (direction == READING ? O_WRONLY : O_RDONLY))
        return -EBADF;
    enum descriptor_kind kind = call_kind(&end->call);
    end->is_file = kind == KIND_FILE;
    end->is_pipe =
        kind == KIND_STREAM && load_relaxed(&end->call.io.watch.entry->device) == DEVICE_PIPE;
    end->is_refused = kind == KIND_STREAM ? !end->is_pipe && !cogo_is_device_or_pipe(end->fd)
                                          : direction == READING && !end->is_file &&
                                                cogo_socket_option(end->fd, SO_ACCEPTCONN) > 0;
    end->blocks = !end->is_file && !end->is_refused && !(mode & O_NONBLOCK);
    end->appends = mode & O_APPEND;
    return 0;
}

/* Spends budget. Returns 0 if the move may go on, or -ECANCELED. */
static int admit(struct move *move)
{
    wait_spend_budget();
    int error = call_admit(&move->from.call);
    return error ? error : call_admit(&move->to.call);
}

struct file_move {
    struct move move;
    off_t from_offset, to_offset;
};

static long run_file_move(void *request)
{
    struct file_move *job = request;
    const struct move *move = &job->move;
    return move_now(move, move->from.offset ? &job->from_offset : NULL,
                    move->to.offset ? &job->to_offset : NULL, move->size, move->flags);
}

static long move_between_files(co_task *self, const struct move *move)
{
    struct file_move job = {*move, move->from.offset ? *move->from.offset : 0,
                            move->to.offset ? *move->to.offset : 0};
    long moved = cogo_offload_run(
        self, &(struct job){JOB_DISK, .run = run_file_move, .request = &job, .size = sizeof job});
    if (moved > 0 && move->from.offset)
        *move->from.offset = job.from_offset;
    if (moved > 0 && move->to.offset)
        *move->to.offset = job.to_offset;
    return moved;
}

/* Reads from a file without moving on in it. */
static long peek_file(struct end *from, void *buffer, size_t size)
{
    off_t offset = from->offset ? *from->offset : sys(SYS_lseek, from->fd, 0, SEEK_CUR);
    if (offset < 0)
        return -EINVAL;
    long got = cogo_file_transfer(&from->call.io, &(struct iovec){buffer, size}, 1, offset);
    return got == -EISDIR ? -EINVAL : got;
}

static long attempt_peeking_pipe(struct io_call *call, void *arg)
{
    const struct iovec *buffer = arg;
    int scratch[2] = {-1, -1};
    long size = sys(SYS_pipe2, scratch, O_CLOEXEC);
    if (size < 0)
        return size;
    size = sys(SYS_tee, io_fd(call), scratch[1], buffer->iov_len, SPLICE_F_NONBLOCK);
    if (size > 0)
        size = sys(SYS_read, scratch[0], buffer->iov_base, size);
    sys(SYS_close, scratch[0]);
    sys(SYS_close, scratch[1]);
    return size;
}

static void take_from(struct end *from, void *buffer, size_t size)
{
    if (from->is_pipe) {
        struct plain_attempt attempt = {SYS_read, {(long)buffer, (long)size}};
        cogo_io_retry(&from->call.io, cogo_attempt_plainly, &attempt);
    } else if (from->offset) {
        /* /dev/zero and its kin have no position. */
        *from->offset += cogo_is_device_or_pipe(from->fd) ? 0 : (off_t)size;
    } else if (!watch_is_closed(&from->call.io.watch)) {
        sys(SYS_lseek, from->fd, size, SEEK_CUR);
    }
}

/* The source is a pipe or a file. Like the kernel, this waits for a pipe only until it has data. */
static long move_by_copying(struct move *move)
{
    struct end *from = &move->from;
    char *buffer = cogo_alloc(CHUNK);
    if (!buffer)
        return -ENOMEM;
    long total = 0;
    long moved;
    for (;;) {
        struct iovec chunk = {buffer, (size_t)earlier((long)move->size - total, CHUNK)};
        moved = from->is_pipe ? cogo_io_retry(&from->call.io, attempt_peeking_pipe, &chunk)
                              : peek_file(from, buffer, chunk.iov_len);
        if (moved <= 0)
            break;
        chunk.iov_len = (size_t)moved;
        moved = cogo_call_transfer(&move->to.call, &chunk, 1,
                                   move->flags & SPLICE_F_MORE ? MSG_MORE : 0);
        if (moved <= 0)
            break;
        take_from(from, buffer, (size_t)moved);
        total += moved;
        if ((size_t)moved < chunk.iov_len || (size_t)total == move->size || admit(move))
            break;
        cogo_call_never_wait(&from->call);
        if (move->to.call.has_timeout)
            call_restart_timeout(&move->to.call);
    }
    cogo_free(buffer);
    return total ? total : moved;
}

static long attempt_nothing(struct io_call *call, void *arg)
{
    (void)arg;
    /* A splice from TCP that is at urgent data gives 0, although nothing is readable. */
    bool has_mark =
        io_direction(call) == READING && load_relaxed(&call->watch.entry->kind) == KIND_TCP;
    return cogo_io_poll(call, (int)call->watch.events | (has_mark ? POLLPRI : 0)) ? 0 : -EAGAIN;
}

static long await_end(struct end *end)
{
    return end->is_file || end->is_refused
               ? 0
               : cogo_call_result(&end->call, cogo_io_retry(&end->call.io, attempt_nothing, NULL));
}

/* In the kernel's order: the pipe comes first, and one that has no reader fails the call. */
static long await_ends(struct end *from, struct end *to)
{
    long error = await_end(from->is_pipe ? from : to);
    if (error || (!from->is_pipe && cogo_io_poll(&to->call.io, 0) & POLLERR))
        return error;
    return await_end(from->is_pipe ? to : from);
}

static long move_directly(struct move *move)
{
    struct end *from = &move->from;
    struct end *to = &move->to;
    char byte;
    /* Brings the first pages in by way of the pool. */
    if (from->is_file)
        peek_file(from, &byte, 1);
    bool may_block =
        (from->blocks && !from->is_pipe) || (to->blocks && move->number == SYS_sendfile);
    for (bool must_wait = may_block;; must_wait = true) {
        long moved = must_wait ? await_ends(from, to) : 0;
        if (moved)
            return moved;
        moved =
            move_now(move, from->offset, to->offset, move->size, move->flags | SPLICE_F_NONBLOCK);
        if (moved != -EAGAIN || (!from->blocks && !to->blocks))
            return moved;
        /* A datagram socket that has been shut down is always ready, and yet may have nothing. */
        struct io_call *source = &from->call.io;
        if (must_wait && !from->is_file && io_is_ready(&to->call.io) &&
            (moved = source->would_block(source)))
            return cogo_call_result(&from->call, moved);
        if (admit(move))
            return -ECANCELED;
    }
}

/* Whether the kernel fails the call before it looks at what either end is ready for. */
static bool fails_at_once(const struct move *move)
{
    const struct end *from = &move->from;
    const struct end *to = &move->to;
    if (!to->is_pipe && (to->appends || (ssize_t)move->size < 0))
        return true;
    if (move->number != SYS_sendfile)
        return false;
    off_t position =
        from->is_file && move->size > LONGEST_MOVE ? sys(SYS_lseek, from->fd, 0, SEEK_CUR) : 0;
    off_t offset = from->offset ? *from->offset : position > 0 ? position : 0;
    return offset < 0 || move->size > (size_t)(INT64_MAX - offset);
}

static long move_in_task(co_task *self, struct move *move)
{
    struct end *from = &move->from;
    struct end *to = &move->to;
    int error = open_end(from, READING);
    if (!error)
        error = open_end(to, WRITING);
    /* The call fails at once, but the kernel may find another fault first. */
    if (error == -EBADF)
        return call_kernel(move, from->offset, to->offset, move->size, move->flags);
    if (error)
        return error;
    if (from->is_file && to->is_file)
        return move_between_files(self, move);

    if (move->number == SYS_sendfile && from->is_pipe) {
        from->is_refused = true;
        from->is_pipe = from->blocks = false;
    }
    /* The kernel refuses anything else at once. */
    bool valid = move->number == SYS_sendfile ? from->is_file || to->is_pipe
                 : move->number == SYS_tee
                     ? from->is_pipe && to->is_pipe
                     : move->number == SYS_splice && (from->is_pipe || to->is_pipe);
    if (!valid || (from->offset && !from->is_file) || (to->offset && !to->is_file) ||
        fails_at_once(move))
        return move_now(move, from->offset, to->offset, move->size, move->flags);
    bool copies = to->blocks && !to->is_pipe;
    if (move->size > LONGEST_MOVE && (copies || move->number == SYS_sendfile))
        move->size = LONGEST_MOVE;

    /* Of the calls with no size only sendfile gets here. It waits for room in a pipe even so. */
    if (!move->size) {
        long unready = to->is_pipe ? await_end(to) : 0;
        return unready ? unready : move_now(move, from->offset, NULL, 0, 0);
    }
    if (move->number == SYS_splice && ((from->blocks && !from->is_pipe) || copies))
        mark_as_spliced(from->is_pipe ? from : to);
    /* It is the same call, but one that can be told not to wait. */
    if (move->number == SYS_sendfile && call_kind(&from->call) <= KIND_TCP) {
        move->number = SYS_splice;
        move->was_sendfile = true;
    }

    /* One pipe in non-blocking mode makes the whole of a splice so, as the flag does. */
    if (move->flags & SPLICE_F_NONBLOCK || (from->is_pipe && !from->blocks) ||
        (to->is_pipe && !to->blocks)) {
        /* A unix stream heeds it too, but other sockets do not. */
        if (from->is_pipe || (cogo_socket_option(from->fd, SO_DOMAIN) == AF_UNIX &&
                              cogo_socket_option(from->fd, SO_TYPE) == SOCK_STREAM))
            cogo_call_never_wait(&from->call);
        if (to->is_pipe)
            cogo_call_never_wait(&to->call);
    }
    if (admit(move))
        return -ECANCELED;
    return copies ? move_by_copying(move) : move_directly(move);
}

HOOK ssize_t sendfile(int to, int from, off_t *offset, size_t size)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(sendfile)(to, from, offset, size);
    struct move move = {SYS_sendfile, {.fd = from, .offset = offset}, {.fd = to}, .size = size};
    return hook_end(self, move_in_task(self, &move));
}
HOOK_ALIAS(sendfile64, sendfile);

static bool are_splice_flags(unsigned flags)
{
    return !(flags &
             ~(unsigned)(SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT));
}

HOOK ssize_t splice(int from, off64_t *from_offset, int to, off64_t *to_offset, size_t size,
                    unsigned flags)
{
    co_task *self = size && are_splice_flags(flags) ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(splice)(from, from_offset, to, to_offset, size, flags);
    struct move move = {SYS_splice,
                        {.fd = from, .offset = from_offset},
                        {.fd = to, .offset = to_offset},
                        size,
                        .flags = flags};
    return hook_end(self, move_in_task(self, &move));
}

HOOK ssize_t tee(int from, int to, size_t size, unsigned flags)
{
    co_task *self = size && are_splice_flags(flags) ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(tee)(from, to, size, flags);
    return hook_end(
        self, move_in_task(
                  self, &(struct move){SYS_tee, {.fd = from}, {.fd = to}, size, .flags = flags}));
}

HOOK ssize_t copy_file_range(int from, off64_t *from_offset, int to, off64_t *to_offset,
                             size_t size, unsigned flags)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(copy_file_range)(from, from_offset, to, to_offset, size, flags);
    struct move move = {SYS_copy_file_range,
                        {.fd = from, .offset = from_offset},
                        {.fd = to, .offset = to_offset},
                        size,
                        .flags = flags};
    return hook_end(self, move_in_task(self, &move));
}

/* Only its flag keeps vmsplice from waiting, and not the pipe's mode. */
HOOK ssize_t vmsplice(int fd, const struct iovec *vector, size_t count, unsigned flags)
{
    co_task *self = flags & SPLICE_F_NONBLOCK ? NULL : hook_begin_interruptible();
    if (!self)
        return REAL(vmsplice)(fd, vector, count, flags);
    struct io_call call;
    bool reading = (sys(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) == O_RDONLY;
    struct plain_attempt attempt = {SYS_vmsplice,
                                    {(long)vector, (long)count, flags | SPLICE_F_NONBLOCK}};
    int error = cogo_io_begin(&call, fd, reading ? READING : WRITING, CO_FOREVER);
    return hook_end(self, error ? error : cogo_io_retry(&call, cogo_attempt_plainly, &attempt));
}
