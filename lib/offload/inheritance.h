/* A new thread or process inherits the signal mask and the affinity of the thread that starts it.
 * The runtime's threads have both set for the runtime's own ends: the pool's block all signals, and
 * a worker may be bound to one core. The functions here keep that from being passed on. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* As cogo_thread_start, from a task too. The new thread calls cogo_unbind_thread. */
int cogo_offload_thread_start(pthread_t *thread, void *(*main)(void *), void *arg);

/* On a pool thread: runs a function of the program's, whose children are to get `mask`. */
long cogo_run_with_callers_mask(const sigset_t *mask, long (*run)(void *arg), void *arg);

/* For the hooks: changes a thread's mask with libc's function. If it is a pool thread, the same
 * change is made to the mask that its children get. */
int cogo_change_thread_mask(int (*change)(int, const sigset_t *, sigset_t *), int how,
                            const sigset_t *set, sigset_t *old);

struct inheritance {
    bool changed_mask, changed_cores;
    uint64_t mask;
    cpu_set_t cores;
};

/* Around a call that starts a child: gives the thread what the child is to inherit.
 * Nobody switches tasks in between. Both leave errno alone. */
void cogo_inheritance_begin(struct inheritance *before);
void cogo_inheritance_end(const struct inheritance *before);

/* The value of a call that starts a thread or a program. */
#define WITH_INHERITANCE(call)           \
    (__extension__({                     \
        struct inheritance before;       \
        cogo_inheritance_begin(&before); \
        __auto_type outcome = (call);    \
        cogo_inheritance_end(&before);   \
        outcome;                         \
    }))

/* Before a vfork, which cannot be bracketed. The mask lasts until the blocking call returns. */
void cogo_inherit_callers_mask(void);

/* Such a child also takes the program's name in place of that of a thread of the runtime's. */
void cogo_inherit_in_child_of_fork(void);
