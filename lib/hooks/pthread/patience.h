/* How long a task that wants a mutex keeps its thread before it parks.
 *
 * An allocator takes mutexes too, and a switch inside one would corrupt its per-thread cache. Those
 * in a library of their own are known by their address. The rest are known by their habits: they
 * never park or sleep for long under a lock. So while the holder may be running, the thread blocks
 * in slices, which an unlock ends early. */
#pragma once

#include "hooks/hook.h"

/* Valid when zeroed. */
struct patience {
    int slices; /* that ran out */
    int sleeps; /* the last so many of them, which found the holder asleep or unknown */
};

static inline int64_t patience_slice(const struct patience *patience)
{
    return patience->slices < 4 ? 50 * MICROSECOND << patience->slices : MILLISECOND;
}

/* After a slice has run out: whether to park. `held_by` is where the lock keeps its holder's thread
 * id, or NULL. */
bool cogo_patience_ends(struct patience *patience, const pid_t *held_by);

/* Whether malloc is part of the program, where its calls look like any others. */
extern HIDDEN bool cogo_program_has_allocator;
