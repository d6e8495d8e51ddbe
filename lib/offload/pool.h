/* The blocking pool: threads that run jobs while their tasks are parked. */
#pragma once

#include "sched/task.h"

/* Neither a job nor anything that it points to lies in a shared stack. */
struct pool_job {
    void (*run)(struct pool_job *job);
    /* Optional. With it the wait ends at cancellation or the deadline, and the job is abandoned:
     * this is then called to free it, at once if it had not started, and else after `run`. */
    void (*discard)(struct pool_job *job);
    /* The job ends without help from another job, as disk I/O does, so it may queue for a thread.
     */
    bool independent;
    /* It runs only libc, whose own locks ThreadSanitizer cannot see, so it is hidden from that. */
    bool hidden;

    /* The pool's, under its lock. */
    bool started;
    co_task *task; /* NULL once abandoned */
    struct pool_job *next, **link;
};

/* Runs a job and waits for it; a plain thread runs it in place, unless a deadline can end the wait.
 * Returns 0 if it has run. After any error (-ECANCELED, -ETIMEDOUT, -ENOMEM, -EAGAIN) a job with
 * `discard` is no longer the caller's. One without it fails only with -EAGAIN, and has not run. */
int cogo_pool_run(co_task *self, struct pool_job *job, int64_t deadline);

int cogo_pool_threads(void);
/* Ends the idle threads. Those in an abandoned job end when it does. */
void cogo_pool_drain(void);
/* In a child of fork. */
void cogo_pool_forget(void);
