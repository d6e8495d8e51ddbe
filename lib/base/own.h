/* The runtime's own descriptors. They keep off the numbers 0 to 2, the hooks do not let the program
 * close them, and one whose number the program takes with dup2 moves to another. So a number is
 * good only between own_hold and own_release. */
#pragma once

#include "arch/compiler.h"

/* Valid, and not open, when zeroed. A move fills the slot that is not current, makes it current,
 * and waits for the holders of the other. */
struct own_descriptor {
    _Atomic int numbers[2];
    _Atomic int holders[2];
    _Atomic int current;
    struct own_descriptor *doorbell; /* ringing it ends any wait that a holder is in */
    struct own_descriptor *next;     /* under the registry's lock */
};

enum { OWN_BUCKETS = 1024 };

extern HIDDEN _Atomic(struct own_descriptor *) cogo_own_buckets[OWN_BUCKETS];

/* Takes the result of a system call that made a close-on-exec descriptor. Returns 0 or a negative
 * errno value. `doorbell` is NULL if no holder ever blocks, and may be `own` itself. */
int cogo_own_open(struct own_descriptor *own, long fd, struct own_descriptor *doorbell);
/* Does nothing if it is not open. Nobody holds it. */
void cogo_own_close(struct own_descriptor *own);

/* Adds one to an eventfd. Safe in a signal handler. */
void cogo_own_ring(struct own_descriptor *doorbell);
/* As read, on one that does not block. */
long cogo_own_read(struct own_descriptor *own, void *buffer, size_t size);

/* The lowest of the runtime's numbers from `first` on, or -1. */
int cogo_own_next(unsigned first);
bool cogo_own_is(int fd);
/* If the number is the runtime's, moves that descriptor, and leaves a duplicate at the number for
 * the caller to replace. Returns 0 or a negative errno value. */
int cogo_own_vacate(int fd);

/* In a child of fork, before any other call. */
void cogo_own_forget(void);

static inline bool own_may_be(int fd)
{
    return load_relaxed(&cogo_own_buckets[(unsigned)fd % OWN_BUCKETS]);
}

/* For a use that does no harm if it reaches another file. */
static inline int own_glance(struct own_descriptor *own)
{
    return load_relaxed(&own->numbers[load_relaxed(&own->current)]);
}

struct held_number {
    int fd, slot;
};

ALWAYS_INLINE struct held_number own_hold(struct own_descriptor *own)
{
    for (;;) {
        /* Seq_cst, twice: a move changes `current` and then reads the holders. */
        int slot = load_relaxed(&own->current);
        atomic_fetch_add(&own->holders[slot], 1);
        if (likely(atomic_load(&own->current) == slot))
            return (struct held_number){load_relaxed(&own->numbers[slot]), slot};
        atomic_fetch_sub_explicit(&own->holders[slot], 1, memory_order_relaxed);
    }
}

ALWAYS_INLINE void own_release(struct own_descriptor *own, struct held_number held)
{
    /* Release: pairs with the mover's load of the holders. */
    atomic_fetch_sub_explicit(&own->holders[held.slot], 1, memory_order_release);
}
