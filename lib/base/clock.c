#include "base/clock.h"

#include "base/sys.h"

_Atomic bool cogo_clock_may_be_virtual;
_Atomic uint32_t cogo_clock_stamp;

static THREAD_LOCAL int64_t (*virtual_clock)(void);

void cogo_clock_replace(int64_t (*clock)(void))
{
    virtual_clock = clock;
    store_relaxed(&cogo_clock_may_be_virtual, clock != NULL);
}

bool cogo_clock_is_replaced(void)
{
    return virtual_clock != NULL;
}

int64_t cogo_clock_virtual(void)
{
    return virtual_clock();
}

int64_t cogo_clock_real(void)
{
    struct timespec now = {0};
    if (clock_is_virtual())
        sys(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    else
        clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}
