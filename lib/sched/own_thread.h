/* Tasks that have a kernel thread to themselves.
 *
 * The thread hosts a local executor with that one task, so handles, scopes, limits, cancellation
 * and hooks all work as they do elsewhere. The task waits in place: it polls the executor on its
 * own stack. A collector that stops the thread therefore always finds it on the stack that
 * pthread_getattr_np has reported. As the task ends it moves to a worker and joins the thread. */
#pragma once

#include "sched/task.h"

#include <pthread.h>

struct own_thread;

/* Starts a thread that waits for its task. Returns 0, -EAGAIN, -ENOMEM or -EMFILE. */
int cogo_own_thread_start(struct own_thread **started);
/* Ends a thread that has been given no task. NULL is ignored. */
void cogo_own_thread_abandon(struct own_thread *thread);

/* In place of launching a new task. */
void cogo_own_thread_launch(struct own_thread *thread, co_task *task);

/* Moves the calling task to a new thread for the rest of its life, with its stack and any identity
 * that it has to itself. Returns 0, also if it has one, -EBUSY if the task is pinned, or an error
 * of cogo_own_thread_start. */
int cogo_task_take_own_thread(co_task *self);
/* The same, for a task that is not pinned and a thread that has been started. */
void cogo_task_move_to_thread(co_task *self, struct own_thread *own);

pthread_t cogo_own_thread_handle(const struct own_thread *thread);

/* For park.c: the task is READY or WAITING. Returns when it runs again. */
void cogo_own_thread_wait(co_task *self);
