/* A new thread or process inherits the signal mask and the affinity of the thread that starts it.
 * The runtime's threads have both set for the runtime's own ends: the pool's block all signals, and
 * a worker may be bound to one core. The functions here keep that from being passed on. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>

/* As cogo_thread_start, from a task too. The new thread calls cogo_unbind_thread. */
int cogo_offload_thread_start(pthread_t *thread, void *(*main)(void *), void *arg);

/* Lets the calling thread use all of the runtime's cores, if workers are bound. */
void cogo_unbind_thread(void);

/* On a pool thread: the mask of the caller whose function it is running, or NULL between calls. */
void cogo_set_callers_mask(const sigset_t *mask);

struct inheritance {
    bool changed_mask, changed_cores;
    sigset_t mask;
    cpu_set_t cores;
};

/* Around a call that starts a child: gives the thread what the child is to inherit. The child of a
 * fork only begins. Nobody switches tasks in between. Both leave errno alone. */
void cogo_inheritance_begin(struct inheritance *before);
void cogo_inheritance_end(const struct inheritance *before);

/* Before a vfork, which cannot be bracketed. The mask lasts until the blocking call returns. */
void cogo_inherit_callers_mask(void);
