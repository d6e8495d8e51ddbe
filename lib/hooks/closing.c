/* Closing and duplicating. To the program the runtime's own descriptors are not open: closing one
 * gives EBADF, and one whose number the program asks for moves out of the way. */
#include "hooks/hook.h"

#include "base/internal_fd.h"
#include "base/sys.h"
#include "hooks/call.h"
#include "hooks/tracking.h"
#include "io/linger.h"
#include "io/sanitizer.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

HOOK_FILE(closing);

static bool is_runtimes(int fd)
{
    return internal_fd_may_be(fd) && hook_may_enter_runtime() && cogo_internal_fd_is(fd);
}

static int keep_if_lingering(int fd)
{
    return load_relaxed(&cogo_linger_may_be_set) && hook_may_enter_runtime() ? cogo_linger_keep(fd)
                                                                             : -1;
}

static void linger_on(co_task *self, int kept)
{
    if (kept < 0)
        return;
    if (self)
        hook_pin(self);
    cogo_linger_finish(self, kept);
    if (self)
        hook_unpin(self);
}

HOOK int close(int fd)
{
    if (is_runtimes(fd))
        return (int)libc_result(-EBADF);
    struct descriptor *entry = tracked_entry(fd);
    co_task *self = hooked_task();
    if (!entry && !self)
        return REAL(close)(fd);

    /* A thread that was cancelled in between would leave the number closing for ever. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (sanitizer_active())
        cogo_io_note_closing(fd, false);
    int kept = keep_if_lingering(fd);
    cogo_descriptor_begin_close(entry);
    int result = REAL(close)(fd);
    cogo_descriptor_end_close(entry);
    pthread_setcancelstate(cancel_state, NULL);
    linger_on(self, kept);
    return result;
}

HOOK int closedir(DIR *folder)
{
    /* libc accepts NULL, though its declaration lets the compiler think otherwise. */
    DIR *volatile given = folder;
    if (given)
        forget_before_close(dirfd(folder));
    return REAL(closedir)(folder);
}

typedef long stretch_closer(unsigned first, unsigned last);

static long close_around_own(unsigned first, unsigned last, stretch_closer *close_stretch)
{
    for (int own; (own = cogo_internal_fd_next(first)) >= 0 && (unsigned)own <= last;
         first = (unsigned)own + 1)
        if ((unsigned)own > first && sys(SYS_close_range, first, own - 1, 0))
            for (unsigned fd = first; fd < (unsigned)own; fd++)
                sys(SYS_close, fd);
    return first <= last ? close_stretch(first, last) : 0;
}

/* The numbers that the runtime may know go last, and upwards: closing one wakes its waiters, and
 * what they open then gets a number that we have passed. */
static long close_all(unsigned first, unsigned last, stretch_closer *close_stretch)
{
    unsigned end = (unsigned)load_relaxed(&cogo_descriptors_end);
    long result = close_around_own(first > end ? first : end, last, close_stretch);
    for (unsigned fd = first; fd <= last && fd < end; fd++) {
        if (is_runtimes((int)fd))
            continue;
        if (cogo_descriptor_find((int)fd))
            cogo_descriptor_close((int)fd);
        else
            sys(SYS_close, fd);
    }
    return result;
}

static long close_last_range(unsigned first, unsigned last)
{
    return kernel_result(REAL(close_range)(first, last, 0));
}

/* A worker must not take a table of its own, so in a task CLOSE_RANGE_UNSHARE is refused. */
HOOK int close_range(unsigned first, unsigned last, int flags)
{
    if ((unsigned)flags & CLOSE_RANGE_UNSHARE && hooked_task())
        return (int)libc_result(-EINVAL);
    if (flags || first > last || !hook_may_enter_runtime())
        return REAL(close_range)(first, last, flags);
    return (int)libc_result(close_all(first, last, close_last_range));
}

static long close_to_end(unsigned first, unsigned last)
{
    (void)last;
    REAL(closefrom)((int)first);
    return 0;
}

HOOK void closefrom(int first)
{
    if (hook_may_enter_runtime())
        close_all(first > 0 ? (unsigned)first : 0, INT_MAX, close_to_end);
    else
        REAL(closefrom)(first);
}

HOOK int dup(int fd)
{
    cogo_mode_changed(fd, true);
    return note_created(REAL(dup)(fd));
}

/* As dup3. A call that is bound to fail must not disturb the target's waiters. */
static int replace(co_task *self, int fd, int target, int flags)
{
    if (!hook_may_enter_runtime() || !(descriptors_are_in_use() || internal_fd_may_be(target)) ||
        fd == target || flags & ~O_CLOEXEC || sys(SYS_fcntl, fd, F_GETFD) < 0)
        return REAL(dup3)(fd, target, flags);
    int error = cogo_internal_fd_vacate(target);
    if (error)
        return (int)libc_result(error);
    cogo_mode_changed(fd, true);
    struct descriptor *entry = tracked_entry(target);
    int kept = keep_if_lingering(target);
    cogo_descriptor_begin_close(entry);
    int result = REAL(dup3)(fd, target, flags);
    cogo_descriptor_end_close(entry);
    linger_on(self, kept);
    return result;
}

HOOK int dup2(int fd, int target)
{
    return fd == target ? REAL(dup2)(fd, target) : replace(hooked_task(), fd, target, 0);
}

HOOK int dup3(int fd, int target, int flags)
{
    return replace(hooked_task(), fd, target, flags);
}
