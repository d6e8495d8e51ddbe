/* A lock that costs its one owner two plain stores, and its rare visitor a system call.
 *
 * It is Dekker's protocol: each side raises its flag and then reads the other's. The visitor's
 * membarrier puts a full fence into every running thread, so it stands in for the fence that the
 * owner leaves out between its store and its load. Only one thread may visit. */
#pragma once

#include "arch/compiler.h"
#include "base/chaos.h"

struct latch {
    _Atomic bool owner_inside;
    _Atomic bool visitor_inside;
};

/* Once per process, before any other call. Returns 0 or a negative errno value. */
int cogo_latch_setup(void);

/* A full fence in every thread of the process. */
void cogo_fence_all_threads(void);

void cogo_latch_wait_for_visitor(struct latch *latch);

/* Returns false, without the latch, if the owner stays inside for more than a moment. */
bool cogo_latch_visit(struct latch *latch);

/* Returns once the owner has been seen outside. After cogo_fence_all_threads, that means that its
 * earlier sections are complete and that its later ones see what the caller stored before. */
void cogo_latch_wait_for_owner(struct latch *latch);

static inline bool latch_try_enter(struct latch *latch)
{
    store_relaxed(&latch->owner_inside, true);
    atomic_signal_fence(memory_order_seq_cst);
    chaos_point();
    /* Acquire: pairs with the release in latch_end_visit. */
    return !atomic_load_explicit(&latch->visitor_inside, memory_order_acquire);
}

static inline void latch_enter(struct latch *latch)
{
    if (unlikely(!latch_try_enter(latch)))
        cogo_latch_wait_for_visitor(latch);
}

static inline void latch_leave(struct latch *latch)
{
    /* Release: pairs with the acquire in owner_is_inside. */
    atomic_store_explicit(&latch->owner_inside, false, memory_order_release);
}

static inline void latch_end_visit(struct latch *latch)
{
    /* Release: pairs with the acquire in latch_try_enter. */
    atomic_store_explicit(&latch->visitor_inside, false, memory_order_release);
}
