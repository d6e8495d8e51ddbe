/* What a seccomp filter may have taken away. A filter can come at any time, and to one thread
 * alone, so the answers are not kept. */
#pragma once

#include "base/sys.h"

#include <linux/membarrier.h>
#include <stdbool.h>
#include <sys/prctl.h>

/* Whether the calling thread has a filter. Nothing tells what a filter allows, and trying a call
 * can kill the process, so the runtime then leaves out the calls that common filters lack. */
static inline bool is_sandboxed(void)
{
    long mode = sys(SYS_prctl, PR_GET_SECCOMP);
    return mode != 0 && mode != -EINVAL; /* which a kernel without seccomp gives */
}

/* Whether membarrier has been refused to the calling thread. */
static inline bool lacks_membarrier(void)
{
    return sys(SYS_membarrier, MEMBARRIER_CMD_QUERY) < 0;
}
