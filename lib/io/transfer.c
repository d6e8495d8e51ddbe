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

static long transfer_socket(struct io_call *call, const struct transfer *transfer)
{
    enum direction direction = io_direction(call);
    int flags = direction == READING ? 0 : transfer->flags | call->send_flags;
    if (transfer->count == 1)
        return attempt_socket(call, &(struct buffer_transfer){*transfer->vector, direction, flags});
    struct msghdr message = {.msg_iov = (struct iovec *)transfer->vector,
                             .msg_iovlen = (size_t)transfer->count};
    return sys(direction == READING ? SYS_recvmsg : SYS_sendmsg, io_fd(call), &message,
               flags | MSG_DONTWAIT);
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
        long outcome = wait_while_known_empty(call);
        if (outcome)
            return outcome;
    }
    struct transfer transfer = {.vector = vector, .count = count, .flags = flags};
    long moved = cogo_io_retry(call, attempt_transfer, &transfer);
    if (moved == IS_FILE)
        return cogo_file_transfer(call, vector, count, -1);
    if (sanitizer_active() && moved > 0)
        cogo_io_note_buffers(vector, (size_t)count, (size_t)moved, io_direction(call) == READING);
    return moved;
}

long cogo_io_transfer_after(struct io_call *call, struct iovec buffer, int flags, long error)
{
    /* The number has been reused unseen. */
    if (error == -ENOTSOCK)
        return cogo_io_transfer(call, &buffer, 1, flags);
    struct transfer transfer = {.vector = &buffer, .count = 1, .flags = flags, .tried = true};
    long moved = cogo_io_retry_after(call, attempt_transfer, &transfer, error);
    return moved == IS_FILE ? cogo_file_transfer(call, &buffer, 1, -1) : moved;
}

ssize_t co_read(int fd, void *buffer, size_t size, co_deadline deadline)
{
    struct io_call call;
    int error = io_open(&call, fd, READING, deadline);
    if (unlikely(wait_is_cancelled(call.self)))
        return -ECANCELED;
    return error ? error : io_transfer_buffer(&call, READING, (struct iovec){buffer, size}, 0);
}
