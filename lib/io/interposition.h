/* What differs between cogo and cogo-core: lib/hooks defines this for one, and no_hooks.c for
 * the other. */
#pragma once

#include <stdbool.h>

/* As the runtime starts, under its lock. Returns whether the hooks are in effect. */
bool cogo_hooks_start(void);
