/* Flushing a file to disk, and locking it. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/errand.h"
#include "hooks/offload.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

HOOK_FILE(files);

HOOK int fsync(int fd)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(fsync)(fd);
    return (int)hook_end(self, cogo_offload_disk_call(self, SYS_fsync, fd, 0, 0, 0));
}

HOOK int fdatasync(int fd)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(fdatasync)(fd);
    return (int)hook_end(self, cogo_offload_disk_call(self, SYS_fdatasync, fd, 0, 0, 0));
}

#ifdef SYS_sync_file_range
HOOK int sync_file_range(int fd, off64_t offset, off64_t size, unsigned flags)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(sync_file_range)(fd, offset, size, flags);
    long result = cogo_offload_disk_call(self, SYS_sync_file_range, fd, offset, size, flags);
    return (int)hook_end(self, result);
}
#endif

struct locking {
    int fd, operation;
};

static long lock_on_thread(const void *request, const char *text)
{
    (void)text;
    const struct locking *locking = request;
    return cogo_errand_syscall(SYS_flock, locking->fd, locking->operation, 0);
}

HOOK int flock(int fd, int operation)
{
    co_task *self = operation & (LOCK_NB | LOCK_UN) ? NULL : hook_begin();
    if (!self)
        return REAL(flock)(fd, operation);
    long result = wait_is_cancelled(self) ? -ECANCELED : sys(SYS_flock, fd, operation | LOCK_NB);
    if (result != -EWOULDBLOCK)
        return (int)hook_end(self, result);
    struct locking locking = {fd, operation};
    result = cogo_errand(self, WAIT_POOL, lock_on_thread, &locking, sizeof locking, NULL);
    /* The thread may have been cancelled just as it got the lock. */
    if ((result == -ECANCELED || result == -ETIMEDOUT) && !sys(SYS_flock, fd, operation | LOCK_NB))
        result = 0;
    return (int)hook_end(self, result);
}

HOOK int lockf(int fd, int command, off_t size)
{
    if (command != F_LOCK || !hooked_task())
        return REAL(lockf)(fd, command, size);
    return fcntl(fd, F_SETLKW,
                 &(struct flock){.l_type = F_WRLCK, .l_whence = SEEK_CUR, .l_len = size});
}
HOOK_ALIAS(lockf64, lockf);
