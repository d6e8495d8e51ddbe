/* What the runtime calls as it starts and stops. */
#pragma once

#include "arch/compiler.h"

#include <cogo/runtime.h>

/* Fills in the fields of *config that concern this room. Returns false after naming a bad setting
 * on standard error. */
bool cogo_inspect_settings(co_config *config);
/* Before the workers start. Returns 0 or a negative errno value. */
int cogo_inspect_start(void);
/* Once they have ended, even if the start failed. */
void cogo_inspect_stop(void);
/* In a child of fork, once the runtime counts as stopped. */
void cogo_inspect_forget(void);

/* Unless it is 0, it is added to the names of the trace and the profile. It is set before a start.
 */
extern HIDDEN int cogo_output_suffix;
