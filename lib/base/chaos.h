/* Seeded delays and faults, in a build with -Dchaos=true. In any other they compile to nothing.
 *
 * COGO_CHAOS lists the kinds, as in "delays,interrupts", or is "all" or "none". The default is all
 * but "shortages", the only kind that a correct program can notice. COGO_CHAOS_SEED sets the seed,
 * which is printed first, so that no way of failing can lose it. Each thread draws from a sequence
 * of its own; the kernel's scheduling is not replayed. */
#pragma once

#include <stdbool.h>

#ifdef COGO_CHAOS

void cogo_chaos_point(void);
bool cogo_chaos_shortage(void);
bool cogo_chaos_borrowed_guards(void);
long cogo_chaos_syscall(long number, long a, long b, long c, long d, long e, long f);

/* Marks a place where a race has its narrowest window. */
static inline void chaos_point(void)
{
    cogo_chaos_point();
}

/* Whether an allocation is to fail. */
static inline bool chaos_shortage(void)
{
    return cogo_chaos_shortage();
}

/* Whether a slab of stacks is to do as if the kernel lacked guard marks, and mappings were few. */
static inline bool chaos_borrowed_guards(void)
{
    return cogo_chaos_borrowed_guards();
}

#define CHAOS_BUILD true
#define chaos_syscall cogo_chaos_syscall

#else

static inline void chaos_point(void)
{
}

static inline bool chaos_shortage(void)
{
    return false;
}

static inline bool chaos_borrowed_guards(void)
{
    return false;
}

#define CHAOS_BUILD false
#define chaos_syscall arch_syscall

#endif
