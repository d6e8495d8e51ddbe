/* The guards below private stacks. A slab has one of three kinds:
 *
 * - Marks (MADV_GUARD_INSTALL, from Linux 6.13) cost only page tables.
 * - Without those a guard is a mapping without access. It splits its slab, so it costs two of the
 *   65,530 mappings that a process may have by default. The first slabs get such guards for good.
 * - Later slabs borrow theirs. A stack needs its guard only while a thread is on it, so a thread
 *   holds the guard before it switches there. If the stack has none, it gets that of a stack that
 *   has not run lately.
 *
 * No thread can let go of a guard until it has left that stack, and nothing runs after a switch. So
 * a thread keeps the last two that it has asked for, which covers the stack that it is leaving. */
#pragma once

#include "stack/stack.h"

/* Belongs to one thread at a time. Valid when zeroed. */
struct guard_holder {
    struct borrowed_guard *latest, *previous;
};

/* Chooses the kind for a slab that has just been mapped. Returns false if it can have none. */
bool cogo_guards_open(struct slab *slab);
/* Before the slab is unmapped, and also after that failure. */
void cogo_guards_close(struct slab *slab);
/* Whether a thread still holds one. The slab's stacks are all free, so no other will. */
bool cogo_guards_are_held(const struct slab *slab);
/* For a stack whose bit in `guarded` was clear. Returns false if the kernel is short of memory. */
bool cogo_guard_mark(const struct slab *slab, unsigned index);

static inline bool stack_borrows_guard(stack_id stack)
{
    return stack_slab(stack)->borrowed != NULL;
}

/* The caller's next switch is to `stack`, which may be 0. This does nothing unless the stack
 * borrows its guard. It blocks the thread while the process has no mappings left and no guard can
 * be taken from another stack. */
void cogo_guard_hold(struct guard_holder *holder, stack_id stack);
/* For a thread that is on neither stack. */
void cogo_guard_holder_release(struct guard_holder *holder);

/* In a child of fork. The parent's guards stay as they are. */
void cogo_guards_forget(void);
