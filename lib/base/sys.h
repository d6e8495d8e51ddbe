/* System calls that bypass libc: no hook sees them, errno is left alone, and a failure comes back
 * as a negative errno value. */
#pragma once

#include "arch/cpu.h"
#include "base/chaos.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>

/* What the kernel takes as the size of a set of signals. */
enum { KERNEL_SIGSET_SIZE = NSIG / 8 };

#define SYS_PADDED(call, number, a, b, c, d, e, f, ...) \
    call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* sys(SYS_name, up to six arguments) */
#define sys(...) SYS_PADDED(chaos_syscall, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
