#include "io/file.h"

#include "base/memory.h"
#include "base/sys.h"
#include "io/sanitizer.h"
#include "offload/offload.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

/* A buffered write up to this size is a copy into the page cache, and cheaper than a hand-over. */
enum { SMALL_WRITE = 64 << 10 };

struct file_job {
    struct watch watch;
    int64_t offset;
    int flags;
    int count;
    struct iovec vector[]; /* followed by copies of the parts that lie in a shared stack */
};

static long transfer_now(const struct watch *watch, const struct iovec *vector, int count,
                         int64_t offset, int flags)
{
    if (!descriptor_enter(watch->entry, watch->generation))
        return -EBADF;
    if (sanitizer_active() && watch->events == EPOLLOUT)
        cogo_io_note_sending(watch->entry->fd);
    long result;
    do
        result = cogo_io_vectored(watch->entry->fd, watch->events == EPOLLOUT ? WRITING : READING,
                                  vector, count, offset, flags);
    while (result == -EINTR);
    if (sanitizer_active() && watch->events != EPOLLOUT && result > 0)
        cogo_io_note_received(watch->entry->fd, false);
    if (sanitizer_active() && result > 0)
        cogo_io_note_buffers(vector, (size_t)count, (size_t)result, watch->events != EPOLLOUT);
    descriptor_leave(watch->entry);
    return result;
}

static long run_job(void *request)
{
    struct file_job *file = request;
    return transfer_now(&file->watch, file->vector, file->count, file->offset, file->flags);
}

static struct file_job *new_job(const struct iovec *vector, int count)
{
    size_t copied = 0;
    for (int i = 0; i < count; i++)
        if (in_shared_stack(vector[i].iov_base) &&
            __builtin_add_overflow(copied, vector[i].iov_len, &copied))
            return NULL;
    size_t size = sizeof(struct file_job) + (size_t)count * sizeof *vector;
    struct file_job *file = copied > SSIZE_MAX ? NULL : cogo_alloc(size + copied);
    if (!file)
        return NULL;
    *file = (struct file_job){.count = count};
    char *copy = (char *)file + size;
    for (int i = 0; i < count; i++) {
        file->vector[i] = vector[i];
        if (in_shared_stack(vector[i].iov_base)) {
            file->vector[i].iov_base = memcpy(copy, vector[i].iov_base, vector[i].iov_len);
            copy += vector[i].iov_len;
        }
    }
    return file;
}

/* Moves what is left after `done` bytes. Without a thread or memory it blocks the worker instead,
 * which is better than failing a call that would have succeeded. */
static long transfer_on_pool(struct io_call *call, const struct iovec *vector, int count,
                             int64_t offset, size_t done)
{
    struct file_job *file = new_job(vector, count);
    if (!file)
        return done ? 0 : transfer_now(&call->watch, vector, count, offset, call->file_flags);
    file->watch = call->watch;
    file->flags = call->file_flags;
    file->offset = offset < 0 ? offset : offset + (int64_t)done;
    for (struct iovec *part = file->vector; done; part++) {
        size_t skipped = done < part->iov_len ? done : part->iov_len;
        *part = (struct iovec){(char *)part->iov_base + skipped, part->iov_len - skipped};
        done -= skipped;
    }
    long result =
        cogo_offload_run(call->self, &(struct job){JOB_DISK, .run = run_job, .request = file});
    for (int i = 0; i < count && io_direction(call) == READING; i++) {
        struct iovec part = file->vector[i];
        if (in_shared_stack(vector[i].iov_base))
            memcpy((char *)vector[i].iov_base + vector[i].iov_len - part.iov_len, part.iov_base,
                   part.iov_len);
    }
    cogo_free(file);
    return result;
}

/* A read that stops short has met either the end of the file or a page that is not cached.
 * Linux 5.9 and 5.10 may give 0 for the latter, so that counts as stopping short too. */
static bool is_at_end(struct io_call *call, int64_t offset)
{
    struct statx status = {0};
    int fd = io_fd(call);
    int64_t position = offset < 0 ? sys(SYS_lseek, fd, 0, SEEK_CUR) : offset;
    return !sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, &status) &&
           S_ISREG(status.stx_mode) && (uint64_t)position >= status.stx_size;
}

long cogo_file_transfer(struct io_call *call, const struct iovec *vector, int count, int64_t offset)
{
    if (call->self->kind == TASK_THREAD || count <= 0 || count > IOV_MAX)
        return transfer_now(&call->watch, vector, count, offset, call->file_flags);
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += vector[i].iov_len;
    if (io_direction(call) == WRITING) {
        if (size <= SMALL_WRITE && !(call->file_flags & (RWF_DSYNC | RWF_SYNC)) &&
            !(sys(SYS_fcntl, io_fd(call), F_GETFL) & (O_DSYNC | O_DIRECT)))
            return transfer_now(&call->watch, vector, count, offset, call->file_flags);
        return transfer_on_pool(call, vector, count, offset, 0);
    }
    long done = transfer_now(&call->watch, vector, count, offset, RWF_NOWAIT);
    if (done == -EAGAIN || done == -EOPNOTSUPP)
        return transfer_on_pool(call, vector, count, offset, 0);
    if (done < 0 || (size_t)done == size || is_at_end(call, offset < 0 ? offset : offset + done))
        return done;
    long rest = transfer_on_pool(call, vector, count, offset, (size_t)done);
    return rest > 0 || !done ? done + rest : done;
}
