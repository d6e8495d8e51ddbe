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

/* Around a wait for the signals in `set`. The task stays on its worker meanwhile, which keeps those
 * blocked that the task has blocked. The second takes the result of the first. */
uint64_t cogo_signal_wait_begin(co_task *self, uint64_t set);
void cogo_signal_wait_end(co_task *self, uint64_t kept_blocked);

/* Sends a signal to an identity, from any thread or handler. If it is blocked there, it waits in
 * the identity until the task that has it looks for signals or unblocks them. Signals of one
 * number merge there, and lose their `value`, which is optional. Returns 0 or a negative errno
 * value. */
int cogo_identity_signal(struct identity *identity, int number, const union sigval *value);
/* Makes the signals that wait in the caller's identity pending on its kernel thread. */
void cogo_signals_collect(void);
