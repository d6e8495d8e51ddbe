/* Which library a piece of code belongs to. */
#pragma once

#include <stdbool.h>

/* Whether the address lies in a library whose file's name begins so. Unlike dladdr, it does not
 * wait for a constructor that dlopen is running. */
bool cogo_is_in_library(const void *address, const char *name);
