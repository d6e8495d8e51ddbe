/* What differs between cogo and cogo-core: lib/hooks defines this for one, and no_hooks.c for
 * the other. */
#pragma once

/* As the runtime starts, under its lock. */
void cogo_hooks_start(void);
