/* The runtime's own descriptors. They keep off the numbers 0 to 2, the hooks do not let the program
 * close them, and one whose number the program takes with dup2 moves to another. So a number is
 * good only between internal_fd_hold and internal_fd_release. */
#pragma once

#include "arch/compiler.h"

/* Valid, and not open, when zeroed. A move fills the slot that is not current, makes it current,
 * and waits for the holders of the other. */
struct internal_fd {
    _Atomic int numbers[2];
    _Atomic int holders[2];
    _Atomic int current;
    struct internal_fd *doorbell; /* ringing it ends any wait that a holder is in */
    struct internal_fd *next;     /* under the registry's lock */
};

enum { INTERNAL_FD_BUCKETS = 1024 };

extern HIDDEN _Atomic(struct internal_fd *) cogo_internal_fd_buckets[INTERNAL_FD_BUCKETS];

/* Takes the result of a system call that made a close-on-exec descriptor. Returns 0 or a negative
 * errno value. `doorbell` is NULL if no holder ever blocks, and may be `own` itself. */
int cogo_internal_fd_open(struct internal_fd *own, long fd, struct internal_fd *doorbell);
/* Does nothing if it is not open. Nobody holds it. */
void cogo_internal_fd_close(struct internal_fd *own);

/* Adds one to an eventfd. Safe in a signal handler. */
void cogo_internal_fd_ring(struct internal_fd *doorbell);
/* As read, on one that does not block. */
long cogo_internal_fd_read(struct internal_fd *own, void *buffer, size_t size);

/* The lowest of the runtime's numbers from `first` on, or -1. */
int cogo_internal_fd_next(unsigned first);
bool cogo_internal_fd_is(int fd);
/* If the number is the runtime's, moves that descriptor, and leaves a duplicate at the number for
 * the caller to replace. Returns 0 or a negative errno value. */
int cogo_internal_fd_vacate(int fd);

/* In a child of fork, before any other call. */
void cogo_internal_fd_forget(void);

static inline bool internal_fd_may_be(int fd)
{
    return load_relaxed(&cogo_internal_fd_buckets[(unsigned)fd % INTERNAL_FD_BUCKETS]);
}

/* For a use that does no harm if it reaches another file. */
static inline int internal_fd_glance(struct internal_fd *own)
{
    return load_relaxed(&own->numbers[load_relaxed(&own->current)]);
}

struct held_number {
    int fd, slot;
};

ALWAYS_INLINE struct held_number internal_fd_hold(struct internal_fd *own)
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

ALWAYS_INLINE void internal_fd_release(struct internal_fd *own, struct held_number held)
{
    /* Release: pairs with the mover's load of the holders. */
    atomic_fetch_sub_explicit(&own->holders[held.slot], 1, memory_order_release);
}
