/* Turning what the program, the environment and the defaults say into one configuration. */
#pragma once

#include <cogo/runtime.h>

/* Fills in every field of *config; `spares` becomes a plain count. `given` may be NULL. Returns
 * false after naming a bad setting on standard error. */
bool cogo_settings_resolve(const co_config *given, int cores, co_config *config);

/* After that: whether the user has given a count, in the field of co_config or in the variable. */
bool cogo_count_is_set(int field, const char *variable);
