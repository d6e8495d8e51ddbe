/* The kernel gives a process's signal only to a thread that admits it, and a parked task has no
 * thread. The router is a thread that blocks all signals, watches for those that stay pending, and
 * looks for a parked task that admits them. It runs only once some task needs it.
 *
 * A task with signals of its own (own_signals.h) is given the signal. For any other task the router
 * runs the handler itself. A signal that nobody wants stays pending in the kernel, where sigwait, a
 * signalfd or a change of mask finds it. It is then "unclaimed", and the router stops watching it
 * until a task that wants it parks. */
#pragma once

#include "arch/compiler.h"

extern HIDDEN _Atomic uint64_t cogo_unclaimed_signals;

/* Starts the router unless it runs. Returns 0 or a negative errno value. */
int cogo_router_need(void);
/* In place of that, for a caller that will give it a thread by calling cogo_router_run. */
int cogo_router_open(void);
void cogo_router_run(void);
/* Once there are no tasks. */
void cogo_router_stop(void);
/* In a child of fork. */
void cogo_router_forget(void);

void cogo_router_ring(void);

/* For a task that the router can now see waiting for these signals. */
static inline void router_offer(uint64_t wanted)
{
    /* Seq_cst: the router adds to the set and then looks for tasks. */
    if (atomic_load(&cogo_unclaimed_signals) & wanted)
        cogo_router_ring();
}

/* Counts an ordinary task in (1) as it parks, or out (-1), for the signals that it admits. */
void cogo_router_count(uint64_t admitted, int change);
