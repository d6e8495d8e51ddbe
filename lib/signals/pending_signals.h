/* Signals that are sent to an ordinary task, by way of its thread identity.
 *
 * The kernel has one set of pending signals for each thread. There, two tasks' signals would merge,
 * and either task could take them. So a signal that its task blocks or waits for stays in the
 * identity, and reaches the kernel only when that task is about to have it delivered.
 *
 * One that the task admits goes to its worker. If the task is parked and the workers block that
 * signal, the router (signal_router.h) runs the handler instead. */
#pragma once

#include "base/kernel_signals.h"
#include "identity/identity.h"

#include <cogo/task.h>

/* For each signal, the identity for which it was last sent to a thread, until its handler runs. */
extern HIDDEN _Atomic(const struct identity *) cogo_signal_addressees[KERNEL_SIGNALS];

/* From any thread or handler. `value` is optional. Returns 0 or a negative errno value. */
int cogo_identity_signal(struct identity *identity, int number, const union sigval *value);

/* For the task that has the identity. Both remove one signal of `set`, and return its number or 0.
 * The second makes it pending on the task's kernel thread. */
int cogo_pending_signal_take(struct identity *identity, uint64_t set, siginfo_t *info);
int cogo_pending_signal_raise(struct identity *identity, uint64_t set);

/* Until this is called again with an empty set, a signal of `set` ends the task's wait, with the
 * outcome 0. Meanwhile the task waits for nothing else. */
void cogo_pending_signals_listen(struct identity *identity, co_task *self, uint64_t set);

/* For a listener, between wait_begin and the park: whether a signal came too early to end that. */
static inline bool pending_signals_came_early(struct identity *identity, uint64_t set)
{
    /* Acq_rel, and a write so that it is ordered with the sender's in cogo_identity_signal: either
     * we see its signal, or it sees our wait. */
    return atomic_fetch_or_explicit(&identity->pending_signals, 0, memory_order_acq_rel) & set;
}

/* Before a task gives its worker the workers' mask back. Whatever was being sent to that thread for
 * the task is pending there once this returns. */
void cogo_pending_signals_go_away(struct identity *identity);
/* For the router, which blocks all signals: makes one of those that it is to handle pending on its
 * thread. Returns the number, or 0. */
int cogo_pending_signal_for_router(void);

/* As the task ends. */
void cogo_pending_signals_drop(struct identity *identity);

/* In a child of fork. */
void cogo_pending_signals_forget(void);
