#include "io/interposition.h"
#include "io/linger.h"

#include <cogo/hooks.h>

bool cogo_hooks_start(void)
{
    /* No setsockopt is seen. */
    store_relaxed(&cogo_linger_may_be_set, true);
    return false;
}

bool co_hooks_available(void)
{
    return false;
}
