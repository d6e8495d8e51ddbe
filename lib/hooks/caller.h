/* Telling the program's own calls from its libraries'. */
#pragma once

#include <stdbool.h>

/* `address` is the return address of a hook that is still running on this stack. The program's own
 * code is the executable, and every shared object that links cogo. */
bool cogo_caller_is_library(const void *address);
