/* Thread identities.
 *
 * A library finds "its thread" through the thread pointer: errno, __thread data, pthread_self,
 * malloc's cache and the owner of each of glibc's locks all hang off it. An identity is such a
 * block of memory without a kernel thread of its own. A thread uses one by pointing its thread
 * pointer at it, and at most one thread does so at a time. The block that a kernel thread was
 * started with is that thread's home identity.
 *
 * This room makes, pools and retires identities. sched/task_identity.h says which task gets one. */
#pragma once

#include "arch/thread_pointer.h"

#include <pthread.h>

struct identity {
    char *thread_pointer;
    char *home;            /* the thread pointer that its user's kernel thread was started with */
    struct identity *next; /* in a list of free ones */
    int *errno_location;
    void *exceptions; /* C++'s per-thread state; NULL until a task has used the identity */
    _Atomic uint64_t mask_difference; /* between its task's signal mask and the workers' */
    /* For signals/pending_signals.c. In a set, bit 0 is signal 1. */
    _Atomic uint64_t pending_signals; /* those in the queue */
    struct queued_signal *signal_queue;
    uint64_t awaited_signals;
    _Atomic bool is_away;        /* its task has a mask of its own, and is not running */
    void *listener;              /* the task that waits for them */
    struct own_signals *signals; /* of its task, if any; under the lock of own_signals.c */
    void *keeper; /* while it is set, the identity outlasts its task and is not recycled */
    bool is_home;
};

/* Whether the thread pointer can be written without a system call. */
extern HIDDEN bool cogo_identity_switch_is_fast;

/* The compiler assumes that a function's thread pointer never changes. So the caller must not use
 * a thread-local variable both before and after this, nor may a function that it is inlined in. */
ALWAYS_INLINE void identity_switch(const char *thread_pointer)
{
    thread_pointer_set(thread_pointer, cogo_identity_switch_is_fast);
}

/* Checks, once in each process, that this libc allows identities. It may start threads. */
bool cogo_identities_are_possible(void);

/* A free identity, which tasks may have used before unless `fresh` is set. NULL if memory is short.
 * It may call malloc. Only once cogo_identities_are_possible has returned true. */
struct identity *cogo_identity_take(bool fresh);
/* Frees a list of identities that no thread uses. Their thread-local data stays as it is. */
void cogo_identities_give(struct identity *list);

/* Runs the destructors of the caller's thread_local objects and keys, as a thread's end does. */
void cogo_identity_run_destructors(void);
/* After that, and once no thread uses it: resets its thread-local data, and frees it. */
void cogo_identity_recycle(struct identity *identity);

/* NULL for a kernel thread's own handle. For one that has been retired, it is a record with no
 * thread pointer. */
struct identity *cogo_identity_of(pthread_t thread);
/* The caller's, or NULL if that is its home identity. */
struct identity *cogo_identity_in_use(void);

pthread_t cogo_identity_handle(const struct identity *identity);

/* For a process's first thread, once: from here on it uses `substitute`, which is free, and its
 * home identity is one that a task can be given. Returns that. The rule of identity_switch applies.
 */
struct identity *cogo_identity_trade_home(struct identity *substitute);

/* The number that glibc records as a lock's owner, for the identity that the caller uses. */
int cogo_identity_owner_id(void);

/* Whether cogo_identities_trim has anything to give back. */
bool cogo_identities_are_free(void);
/* Starts to retire the identities that have been free since the last call, or `all` free ones. A
 * thread does that in the background, as it runs the program's destructors. */
void cogo_identities_trim(bool all);
/* Retires all free identities, and returns when that is done. */
void cogo_identities_drain(void);
/* For a thread that is about to call exit. That of the main thread is noticed without this. */
void cogo_identities_stop_retiring(void);
/* In a child of fork: abandons the parent's identities. */
void cogo_identities_forget(const char *home_thread_pointer);

struct identity_counts {
    uint64_t made, live;
};

struct identity_counts cogo_identity_counts(void);
