/* How long a task that wants a mutex keeps its thread before it parks.
 *
 * An allocator takes mutexes too, and a switch inside one would corrupt its per-thread cache. Those
 * in a library of their own are known by their address. The rest are known by their habits: they
 * never park or sleep for long under a lock. So while the holder may be running, the thread blocks
 * in slices, which an unlock ends early. */
#pragma once

#include "io/hooks/hook.h"

/* Valid when zeroed. */
struct patience {
    int slices; /* that ran out */
    int sleeps; /* the last so many of them, which found the holder asleep in the kernel */
};

static inline int64_t patience_slice(const struct patience *patience)
{
    return patience->slices < 4 ? 50 * MICROSECOND << patience->slices : MILLISECOND;
}

/* After a slice has run out: whether to park. `holder` is a thread's id, or 0 if unknown. */
bool cogo_patience_ends(struct patience *patience, pid_t holder);

/* Whether malloc is part of the program, where its calls look like any others. */
extern HIDDEN bool cogo_program_has_allocator;
