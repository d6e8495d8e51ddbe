/* A task's own signal mask.
 *
 * The kernel has one mask for each thread. While a task that has changed it runs, the worker is
 * marked. Such a task puts the workers' mask back as it leaves its worker, and sets its own again
 * wherever it resumes. Other tasks pay nothing. While it is parked, signal_router.h has the
 * handlers run for the signals that it admits and the workers do not. */
#pragma once

#include "base/kernel_signals.h"
#include "sched/operations.h"

static inline uint64_t workers_mask(void)
{
    return blockable(kernel_set(&cogo_scheduler.signal_mask));
}

/* For cogo_scheduler.signals. */
extern HIDDEN const struct signal_keeper cogo_signal_keeper;

/* As pthread_sigmask, for the calling task. `set` is optional. Returns the old mask. */
uint64_t cogo_task_sigmask(co_task *self, int how, const uint64_t *set);
/* After libc may have changed the calling task's mask by some other call. */
void cogo_task_sigmask_changed(co_task *self);

/* Before the calling task sends its own thread a signal. If it blocks that, it takes it along. */
void cogo_task_will_raise(co_task *self, int number);

struct signal_listening {
    uint64_t set;
    uint64_t kept_blocked;
    struct identity *identity; /* in which signals for this task arrive, or NULL */
};

/* Around a wait for the signals in `set`. The task stays on its worker meanwhile, which keeps those
 * blocked that the task has blocked. The second takes the result of the first. */
struct signal_listening cogo_signal_wait_begin(co_task *self, uint64_t set);
void cogo_signal_wait_end(co_task *self, const struct signal_listening *listening);
