/* libstdc++ does not mark the futexes of std::latch and of atomic waits as private. The memory that
 * they lie in shows that no other process can wake them. */
#pragma once

#include <stdbool.h>

/* True only if the address is readable and no other process maps it. False if that is not known. */
bool cogo_memory_is_private(const void *address);
