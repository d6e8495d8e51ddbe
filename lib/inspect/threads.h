/* The threads of the process as the kernel shows them in /proc, which disturbs none of them. */
#pragma once

#include "inspect/backtrace.h"
#include "sched/view.h"

enum thread_status {
    THREAD_UNKNOWN,
    THREAD_RUNNING,
    THREAD_IN_KERNEL,
    THREAD_ASLEEP, /* in what, the kernel does not tell a process that has changed its user */
    THREAD_ENDED,
};

struct thread_view {
    int id;
    enum thread_status status;
    uint64_t switches; /* grows whenever it has run and blocked again */
    /* While it is in the kernel. */
    long call;
    uintptr_t args[6];
    struct registers registers;
};

/* Visits each thread but the caller and the workers. Returns false if they cannot be listed. */
bool cogo_threads_visit(void (*visit)(const struct thread_view *thread, void *arg), void *arg);

/* The record of a plain thread that is parked in one of the runtime's waits, else NULL. */
const co_task *cogo_thread_record(const struct thread_view *thread, co_task *copy);

/* Whether the thread is blocked, without a deadline, until another thread or a task acts: in one
 * of the runtime's waits, in co_stop or in pthread_join. */
bool cogo_thread_waits_for_others(const struct thread_view *thread);

/* Adds the backtrace of a worker that stays in one task. One that is outside the kernel gets a
 * signal. Only one thread may call at a time. */
void cogo_backtrace_worker(struct unwinder *unwinder, int worker, struct backtrace *trace);
