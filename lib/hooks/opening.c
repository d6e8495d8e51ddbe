/* Opening by name, which waits when the name is a FIFO's. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/fortify.h"
#include "hooks/tracking.h"
#include "offload/offload.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

HOOK_FILE(opening);

struct opening {
    int folder, flags;
    mode_t mode;
};

static bool needs_mode(int flags)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

/* In a variadic function whose last parameter is `flags`. */
#define READ_MODE(mode, flags)                                 \
    do {                                                       \
        va_list rest;                                          \
        va_start(rest, flags);                                 \
        (mode) = needs_mode(flags) ? va_arg(rest, mode_t) : 0; \
        va_end(rest);                                          \
    } while (0)

static bool awaits_other_end(int folder, const char *path, int flags)
{
    struct statx status = {0};
    return !(flags & (O_NONBLOCK | O_RDWR | O_PATH | O_DIRECTORY | O_EXCL)) &&
           !sys(SYS_statx, folder, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) &&
           S_ISFIFO(status.stx_mode);
}

struct fifo_opening {
    struct opening how;
    char *path;
};

static long open_on_thread(void *request)
{
    const struct fifo_opening *it = request;
    return kernel_result(REAL(openat)(it->how.folder, it->path, it->how.flags, it->how.mode));
}

static long await_other_end(co_task *self, const char *path, struct opening how)
{
    struct fifo_opening it = {how, strdup(path)};
    struct job job = {JOB_CANCELLABLE_WAIT, .run = open_on_thread, .request = &it,
                      .size = sizeof it, .reason = WAIT_FILE};
    long fd = it.path ? cogo_offload_run(self, &job) : -ENOMEM;
    free(it.path);
    return fd;
}

static int open_fifo(co_task *self, const char *path, struct opening how)
{
    hook_pin(self);
    return (int)hook_end(self, await_other_end(self, path, how));
}

HOOK int openat(int folder, const char *path, int flags, ...)
{
    mode_t mode;
    READ_MODE(mode, flags);
    co_task *self = hooked_task();
    if (self && awaits_other_end(folder, path, flags))
        return note_created(open_fifo(self, path, (struct opening){folder, flags, mode}));
    return note_created(REAL(openat)(folder, path, flags, mode));
}
HOOK_ALIAS(openat64, openat);

HOOK int open(const char *path, int flags, ...)
{
    mode_t mode;
    READ_MODE(mode, flags);
    co_task *self = hooked_task();
    if (self && awaits_other_end(AT_FDCWD, path, flags))
        return note_created(open_fifo(self, path, (struct opening){AT_FDCWD, flags, mode}));
    return note_created(REAL(open)(path, flags, mode));
}
HOOK_ALIAS(open64, open);

/* libc's versions report the missing mode. */
HOOK int __open_2(const char *path, int flags)
{
    return needs_mode(flags) ? REAL(__open_2)(path, flags) : open(path, flags);
}
HOOK_ALIAS(__open64_2, __open_2);

HOOK int __openat_2(int folder, const char *path, int flags)
{
    return needs_mode(flags) ? REAL(__openat_2)(folder, path, flags) : openat(folder, path, flags);
}
HOOK_ALIAS(__openat64_2, __openat_2);

HOOK int creat(const char *path, mode_t mode)
{
    return open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
HOOK_ALIAS(creat64, creat);

/* The flags of fopen's mode, as far as they matter to a FIFO. */
static int fifo_flags(const char *mode)
{
    size_t length = strcspn(mode, ",");
    if (!length || !strchr("rwa", mode[0]) || memchr(mode, '+', length) ||
        memchr(mode, 'x', length))
        return O_RDWR;
    return (mode[0] == 'r' ? O_RDONLY : O_WRONLY) | (memchr(mode, 'e', length) ? O_CLOEXEC : 0);
}

HOOK FILE *fopen(const char *path, const char *mode)
{
    co_task *self = hooked_task();
    if (!self || !awaits_other_end(AT_FDCWD, path, fifo_flags(mode))) {
        FILE *stream = REAL(fopen)(path, mode);
        if (stream)
            note_created(fileno(stream));
        return stream;
    }
    int fd = note_created(open_fifo(self, path, (struct opening){AT_FDCWD, fifo_flags(mode), 0}));
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (!stream && fd >= 0)
        sys(SYS_close, fd);
    return stream;
}
HOOK_ALIAS(fopen64, fopen);
