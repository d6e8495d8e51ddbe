/* Flushing a file to disk, and locking it. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/files.h"
#include "io/retry.h"
#include "offload/offload.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

HOOK_FILE(files);

struct flush {
    struct watch watch;
    long number, a, b, c;
};

/* It moves no data, so a close need not wait for it. */
static long run_flush(void *request)
{
    const struct flush *call = request;
    if (watch_is_closed(&call->watch))
        return -EBADF;
    return sys(call->number, call->watch.entry->fd, call->a, call->b, call->c);
}

static long flush(co_task *self, long number, int fd, long a, long b, long c)
{
    struct io_call io;
    int error = cogo_io_open(&io, fd, WRITING, CO_FOREVER);
    if (error)
        return error;
    struct flush call = {io.watch, number, a, b, c};
    struct job job = {JOB_DISK, .run = run_flush, .request = &call, .size = sizeof call};
    return cogo_offload_run(self, &job);
}

HOOK int fsync(int fd)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(fsync)(fd);
    return (int)hook_end(self, flush(self, SYS_fsync, fd, 0, 0, 0));
}

HOOK int fdatasync(int fd)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(fdatasync)(fd);
    return (int)hook_end(self, flush(self, SYS_fdatasync, fd, 0, 0, 0));
}

#ifdef SYS_sync_file_range
HOOK int sync_file_range(int fd, off64_t offset, off64_t size, unsigned flags)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(sync_file_range)(fd, offset, size, flags);
    long result = flush(self, SYS_sync_file_range, fd, offset, size, flags);
    return (int)hook_end(self, result);
}
#endif

/* A wait for a lock may begin long after its call, when the number is another file's. */
struct locking {
    struct watch watch;
    int fd, operation;
};

static long lock_on_thread(void *request)
{
    const struct locking *locking = request;
    if (watch_is_closed(&locking->watch))
        return -EBADF;
    return cogo_cancellable_syscall(SYS_flock, locking->fd, locking->operation, 0);
}

static long try_lock(void *request)
{
    const struct locking *locking = request;
    if (watch_is_closed(&locking->watch))
        return -EBADF;
    long result = sys(SYS_flock, locking->fd, locking->operation | LOCK_NB);
    return result == -EWOULDBLOCK ? JOB_PENDING : result;
}

/* Waits for the same lock on one file have equal keys, whatever their descriptors. */
static struct job_key file_key(uint64_t call, int fd, uint64_t lock)
{
    struct statx status = {0};
    sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status);
    return (struct job_key){
        {call, makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino, lock}};
}

static long lock_in_task(co_task *self, int fd, int operation)
{
    long result = sys(SYS_flock, fd, operation | LOCK_NB);
    if (result != -EWOULDBLOCK)
        return result;
    struct locking locking = {.fd = fd, .operation = operation};
    if (watch_open(&locking.watch, fd, 0))
        return -ENOLCK;
    struct job_key key = file_key(SYS_flock, fd, (uint64_t)operation);
    struct job job = {JOB_CANCELLABLE_WAIT,   .run = lock_on_thread, .request = &locking,
                      .size = sizeof locking, .poll = try_lock,      .key = &key,
                      .reason = WAIT_FILE};
    result = cogo_offload_run(self, &job);
    /* The thread may have been cancelled just as it got the lock. */
    bool was_ended = result == -ECANCELED || result == -ETIMEDOUT || result == -EINTR;
    return was_ended && !try_lock(&locking) ? 0 : result;
}

HOOK int flock(int fd, int operation)
{
    co_task *self = operation & (LOCK_NB | LOCK_UN) ? NULL : hook_begin();
    if (!self)
        return REAL(flock)(fd, operation);
    return (int)hook_end(self, lock_in_task(self, fd, operation));
}

struct record_lock {
    struct watch watch;
    int fd, command;
    struct flock range;
};

static long wait_for_record(void *request)
{
    struct record_lock *lock = request;
    return watch_is_closed(&lock->watch) ? -EBADF
                                         : sys(SYS_fcntl, lock->fd, lock->command, &lock->range);
}

static long try_record(int fd, int command, const struct flock *range)
{
    long result = sys(SYS_fcntl, fd, command == F_SETLKW ? F_SETLK : F_OFD_SETLK, range);
    return result == -EAGAIN || result == -EACCES ? JOB_PENDING : result;
}

static long poll_record(void *request)
{
    struct record_lock *lock = request;
    return watch_is_closed(&lock->watch) ? -EBADF
                                         : try_record(lock->fd, lock->command, &lock->range);
}

long cogo_lock_record(co_task *self, int fd, int command, const struct flock *range)
{
    long result = try_record(fd, command, range);
    if (result != JOB_PENDING)
        return result;
    struct record_lock lock = {.fd = fd, .command = command, .range = *range};
    if (watch_open(&lock.watch, fd, 0))
        return -ENOLCK;
    /* Other locks than these may have different owners, or mean different ranges. */
    bool is_like_others = command == F_SETLKW && range->l_whence == SEEK_SET;
    struct job_key key = file_key(SYS_fcntl, fd, (uint64_t)range->l_type);
    key.words[4] = (uint64_t)range->l_start;
    key.words[5] = (uint64_t)range->l_len;
    struct job job = {JOB_WAIT,
                      .run = wait_for_record,
                      .request = &lock,
                      .size = sizeof lock,
                      .poll = poll_record,
                      .key = is_like_others ? &key : NULL};
    return cogo_offload_run(self, &job);
}

HOOK int lockf(int fd, int command, off_t size)
{
    if (command != F_LOCK || !hooked_task())
        return REAL(lockf)(fd, command, size);
    return fcntl(fd, F_SETLKW,
                 &(struct flock){.l_type = F_WRLCK, .l_whence = SEEK_CUR, .l_len = size});
}
HOOK_ALIAS(lockf64, lockf);
