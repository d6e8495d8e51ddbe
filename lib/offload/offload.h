/* Offloading: running a function that blocks on another thread, while the calling task is parked.
 *
 *   struct job job = {JOB_DISK, .run = flush, .request = &request, .size = sizeof request};
 *   long result = cogo_offload_run(self, &job);
 *
 * The kind of a job says what it depends on. That decides whether it may queue for a thread, what
 * ends the wait for it, and what happens when the system has no thread to give. */
#pragma once

#include "sched/wait.h"

#include <signal.h>

enum job_kind {
    /* These three are work. They count against the pool's cap, and queue behind other work at the
     * cap or when threads run out. With no thread and no other work, they give -EAGAIN. */

    /* The program's own function, which may depend on anything. */
    JOB_CALL,
    /* Ends by itself. It never fails: in place of an error it runs on the caller's thread. */
    JOB_DISK,
    /* Ends by itself, and runs only libc. Cancellation and the deadline abandon it. */
    JOB_LOOKUP,

    /* These never queue, as the job ahead might be waiting for them. With no thread they use
     * `poll` until one can be had. */

    /* Waits for another party, and is always waited for. It never fails: with no thread and no
     * `poll` it runs on the caller's thread after a second, and says so. */
    JOB_WAIT,
    /* Waits for another party, at cancellation points only. Cancellation and the deadline cancel
     * its thread. With no thread and no `poll` it gives -EAGAIN. */
    JOB_CANCELLABLE_WAIT,
    /* Needs a thread's large stack, even when the pool is stuck. With no thread it gives -EAGAIN.
     */
    JOB_REPORT,
};

/* From `poll`: the wait goes on. No system call gives this. */
enum { JOB_PENDING = -4200 };

/* Says what a wait is for. The first word is the number of its system call. */
struct job_key {
    uint64_t words[6];
};

struct job {
    enum job_kind kind;
    long (*run)(void *request);
    /* `size` bytes that may lie in a shared stack, from which they are copied out and back. They
     * point into no such stack. The request of a JOB_LOOKUP lies on the heap, and has no size. */
    void *request;
    size_t size;
    /* Optional, for waits: `run` without the waiting, in the task. Gives JOB_PENDING or the result.
     */
    long (*poll)(void *request);
    /* Optional, for waits that have a `poll`. While one wait cannot end, no other with an equal key
     * can. Only the oldest of them then has a thread. */
    const struct job_key *key;
    /* Optional, for a JOB_CANCELLABLE_WAIT: runs in the task once the thread has been started. It
     * may wait. A result other than 0 cancels the thread, and is the job's. */
    long (*started)(void *request);
    /* For a JOB_LOOKUP: frees the request after any error, once `run` is not using it. */
    void (*discard)(void *request);
    /* For the kinds that a deadline ends: one besides the caller's limit, or NULL. */
    const co_deadline *deadline;
    /* What dumps show of a JOB_CANCELLABLE_WAIT. */
    enum wait_reason reason;
};

/* Returns what `run` does, or -ECANCELED, -ETIMEDOUT, -ENOMEM or -EAGAIN as the kind allows. A
 * plain thread runs a job itself, unless it is a look-up with a deadline. Leaves errno alone. */
long cogo_offload_run(co_task *self, const struct job *job);

/* For the `run` of a JOB_CANCELLABLE_WAIT: a system call that libc makes no cancellation point of,
 * as one. Returns as sys() does. */
long cogo_cancellable_syscall(long number, long a, long b, long c);
