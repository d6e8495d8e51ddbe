#include "io/interposition.h"

#include <cogo/hooks.h>

void cogo_hooks_start(void)
{
}

bool co_hooks_available(void)
{
    return false;
}
