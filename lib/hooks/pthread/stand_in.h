/* Another process signals only those that wait in libc. So for a condition that it may share, a
 * thread stands in for the task. pthread_cancel goes to that thread too, and libc decides whether
 * the request or a signal has ended the wait, so that a cancelled waiter swallows no signal. */
#pragma once

#include "hooks/pthread/lot.h"

#include <pthread.h>

/* For a task in a hook. Returns as a wait in libc does, but with the mutex unlocked unless the
 * result is EPERM. Gives EINTR if the task is to be cancelled, and EAGAIN, with the mutex still
 * locked, if there is no thread to be had. */
int cogo_wait_by_stand_in(co_task *self, pthread_cond_t *condition, pthread_mutex_t *mutex,
                          struct moment until);

/* After the request has been made of the task that has the identity. */
void cogo_stand_in_cancel(const struct identity *identity);
