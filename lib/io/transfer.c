#include "io/transfer.h"

#include "base/sys.h"
#include "io/device.h"
#include "io/file.h"
#include "io/sanitizer.h"

#include <cogo/io.h>

/* From an attempt: it is a regular file. No system call gives this. */
enum { IS_FILE = -4096 };

struct transfer {
    const struct iovec *vector;
    int count;
    int flags;
    bool tried;
};

/* A short read empties a TCP socket, and whatever arrives later makes an edge, so until the next
 * one a read could only give EAGAIN. That stops holding once there is an end, an error or urgent
 * data to stop short at. A plain thread has no reactor to count edges for it. */
static bool is_known_empty(const struct io_call *call)
{
    struct descriptor *entry = call->watch.entry;
    return load_relaxed(&entry->drained_at) == call->watch.sample + 1 &&
           !load_relaxed(&entry->eventful) && call->watch.trust == TRUST_FOR_NOW &&
           call->self->kind != TASK_THREAD;
}

static long transfer_socket(struct io_call *call, const struct transfer *transfer)
{
    struct descriptor *entry = call->watch.entry;
    bool reading = io_direction(call) == READING;
    int flags = MSG_DONTWAIT | (reading ? 0 : transfer->flags | call->send_flags);
    if (transfer->count != 1) {
        struct msghdr message = {.msg_iov = (struct iovec *)transfer->vector,
                                 .msg_iovlen = (size_t)transfer->count};
        return sys(reading ? SYS_recvmsg : SYS_sendmsg, entry->fd, &message, flags);
    }
    size_t size = transfer->vector->iov_len;
    long moved = sys(reading ? SYS_recvfrom : SYS_sendto, entry->fd, transfer->vector->iov_base,
                     size, flags);
    if (reading && moved > 0 && (size_t)moved < size && load_relaxed(&entry->kind) == KIND_TCP)
        store_relaxed(&entry->drained_at, call->watch.sample + 1);
    return moved;
}

static long attempt_transfer(struct io_call *call, void *arg)
{
    struct transfer *transfer = arg;
    struct descriptor *entry = call->watch.entry;
    enum descriptor_kind kind = load_relaxed(&entry->kind);
    /* Without the hooks a number may have been reused unseen, and only sockets say so. */
    if (kind > KIND_TCP && !load_relaxed(&cogo_descriptors_are_tracked) && !transfer->tried)
        kind = cogo_io_classify(entry);
    transfer->tried = true;
    if (kind <= KIND_TCP) {
        long moved = transfer_socket(call, transfer);
        if (moved == -EAGAIN && kind == KIND_UNKNOWN)
            cogo_io_classify(entry);
        if (moved != -ENOTSOCK)
            return moved;
        kind = cogo_io_classify(entry);
    }
    return kind == KIND_FILE ? IS_FILE
                             : cogo_device_transfer(call, transfer->vector, transfer->count);
}

long cogo_io_transfer(struct io_call *call, const struct iovec *vector, int count, int flags)
{
    if (io_direction(call) == READING) {
        /* Reading nothing never waits, though a recv of nothing does. */
        int empty = 0;
        while (empty < count && !vector[empty].iov_len)
            empty++;
        if (empty == count)
            return sys(SYS_readv, io_fd(call), vector, count);
        watch_sample(&call->watch);
        /* Only cancellation and libco's co_resume end the call here: the try decides all else. */
        call->guessing = true;
        long outcome = is_known_empty(call) ? cogo_io_wait(call) : 0;
        if (outcome == -ECANCELED || outcome == -EINTR)
            return outcome;
        call->guessing = false;
    }
    struct transfer transfer = {.vector = vector, .count = count, .flags = flags};
    long moved = cogo_io_retry(call, attempt_transfer, &transfer);
    if (moved == IS_FILE)
        return cogo_file_transfer(call, vector, count, -1);
    if (sanitizer_active() && moved > 0)
        cogo_io_note_buffers(vector, (size_t)count, (size_t)moved, io_direction(call) == READING);
    return moved;
}

ssize_t co_read(int fd, void *buffer, size_t size, co_deadline deadline)
{
    struct io_call call;
    int error = cogo_io_begin(&call, fd, READING, deadline);
    return error ? error : cogo_io_transfer(&call, &(struct iovec){buffer, size}, 1, 0);
}
