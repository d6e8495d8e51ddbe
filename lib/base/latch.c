#include "base/latch.h"

#include "base/spinlock.h"
#include "base/sys.h"

#include <linux/membarrier.h>

enum { VISIT_ATTEMPTS = 8 };

int cogo_latch_setup(void)
{
    return (int)sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

void cogo_fence_all_threads(void)
{
    /* Once registered, it fails only while the kernel is short of memory. */
    for (unsigned attempts = 0; sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) < 0;)
        cogo_backoff(&attempts);
}

static bool owner_is_inside(struct latch *latch)
{
    /* Acquire: pairs with the release in latch_leave. */
    return atomic_load_explicit(&latch->owner_inside, memory_order_acquire);
}

void cogo_latch_wait_for_visitor(struct latch *latch)
{
    unsigned attempts = 0;
    do {
        latch_leave(latch);
        while (load_relaxed(&latch->visitor_inside))
            cogo_backoff(&attempts);
    } while (!latch_try_enter(latch));
}

bool cogo_latch_visit(struct latch *latch)
{
    store_relaxed(&latch->visitor_inside, true);
    cogo_fence_all_threads();
    for (unsigned attempts = 0; attempts < VISIT_ATTEMPTS; cogo_backoff(&attempts))
        if (!owner_is_inside(latch))
            return true;
    latch_end_visit(latch);
    return false;
}

void cogo_latch_wait_for_owner(struct latch *latch)
{
    for (unsigned attempts = 0; owner_is_inside(latch);)
        cogo_backoff(&attempts);
}
