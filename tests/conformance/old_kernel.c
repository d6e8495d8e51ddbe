/* Linked in to run the scenarios on the fallbacks: no io_uring, and no RWF_NOWAIT. */
#include "harness.h"

#include "../refuse.h"

#include <sys/uio.h>

enum { FLAGS_ARGUMENT = 5 };

__attribute__((constructor)) static void refuse_the_new(void)
{
    refuse(SYS_io_uring_setup, 0, ANY, ENOSYS);
    refuse(SYS_preadv2, FLAGS_ARGUMENT, RWF_NOWAIT, EOPNOTSUPP);
    refuse(SYS_pwritev2, FLAGS_ARGUMENT, RWF_NOWAIT, EOPNOTSUPP);
}
