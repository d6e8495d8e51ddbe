/* A library that is loaded with RTLD_DEEPBIND, or into a namespace of its own, finds libc ahead of
 * the hooks. Nobody then sees it unlock, signal or post, so waits have to poll from then on. */
#include "hooks/pthread/lot.h"

#include "base/log.h"

#include <dlfcn.h>

#if defined(__x86_64__) || defined(__aarch64__)
static void expect_unhooked_library(const char *file)
{
    if (!cogo_lot_distrust_releases())
        return;
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add_quoted(&line, file);
    cogo_log_add(&line, " is loaded with RTLD_DEEPBIND or dlmopen, and bypasses the hooks: its "
                        "calls block their worker, and waits for libc's locks now poll");
    cogo_log_print(&line);
}

/* For dlopen.S. Both return libc's function. */
HIDDEN __attribute__((used)) void *cogo_dlopen_begin(const char *file, int mode);
HIDDEN __attribute__((used)) void *cogo_dlmopen_begin(Lmid_t space, const char *file, int mode);

static bool loads(const char *file, int mode)
{
    return file && !(mode & RTLD_NOLOAD);
}

void *cogo_dlopen_begin(const char *file, int mode)
{
    if (loads(file, mode) && mode & RTLD_DEEPBIND)
        expect_unhooked_library(file);
    return (void *)REAL(dlopen);
}

void *cogo_dlmopen_begin(Lmid_t space, const char *file, int mode)
{
    if (loads(file, mode) && (mode & RTLD_DEEPBIND || space != LM_ID_BASE))
        expect_unhooked_library(file);
    return (void *)REAL(dlmopen);
}
#else
HOOK_FILE(dlopen);
#endif
