/* A local executor lets a thread that is no worker run tasks of its own, a turn at a time and when
 * it chooses. libco's coroutines run on one, and so does a task that has a thread to itself.
 *
 * No worker steals from it, and the monitor does not watch it. It is the thread's executor only
 * during a turn or a dispatch. Its tasks are pinned to it, are never made to yield, and always come
 * back to the thread's own stack. What they spawn or wake runs on the workers, as it would for a
 * plain thread, and they go on when the workers stop.
 *
 * A waker may still be kicking one whose thread has ended, so they are reused and never freed.
 * Unless noted, the calls are for the executor's own thread. */
#pragma once

#include "sched/executor.h"
#include "sched/spawn.h"
#include "sched/task.h"

#include <pthread.h>

struct local_executor {
    struct executor executor;
    struct exception_state no_exceptions;
    int64_t next_trim;
    int trims_left;
    /* Under the local executors' lock. */
    struct local_executor *next;
    bool vacant;
    uint64_t tasks_made, tasks_dropped;
};

/* A stack that some of one local executor's tasks take turns on. */
struct local_stack {
    char *bottom, *end;
    co_task *occupant;
};

/* The runtime has been started at least once. Returns 0 or a negative errno value. */
int cogo_executor_open(struct local_executor **opened);
/* The same in two steps, of which any thread may take the first. */
int cogo_executor_reserve(struct local_executor **reserved);
void cogo_executor_enter(struct local_executor *local);
void cogo_executor_close(struct local_executor *local);
/* For anyone: whether its thread has ended. */
bool cogo_executor_is_vacant(struct local_executor *local);

/* A NEW task with a handle, in no queue, with the hooks off. NULL if memory is short. */
co_task *cogo_executor_create(struct local_executor *local, const struct spawn_request *request);
/* For anyone: undoes that, handle and all, for a task that has not run. */
void cogo_executor_destroy(struct local_executor *local, co_task *task);

/* For anyone: gives up a task that has run and is in no queue. It can never be claimed again. */
void cogo_executor_abandon(co_task *task);

/* From the thread's own stack: gives a turn to a NEW or READY task that is in no queue. `shared` is
 * NULL for a task with a private stack. */
void cogo_executor_run(struct local_executor *local, co_task *task, struct local_stack *shared);

/* Queues the tasks whose events and deadlines have come. If none is queued it first sleeps, at most
 * until `deadline`. */
void cogo_executor_poll(struct local_executor *local, int64_t deadline);
/* When the last poll ended, or later. */
static inline int64_t local_executor_time(const struct local_executor *local)
{
    return local->executor.now;
}

/* The oldest queued task, or NULL. */
co_task *cogo_executor_take(struct local_executor *local);
/* Takes a READY task out of the queue, waiting for its waker to put it there. */
void cogo_executor_extract(struct local_executor *local, co_task *task);

/* For a local executor's task, in a call where it expects to wait: goes to the back of the queue.
 * Returns 0, or -ECANCELED if it has been told to end meanwhile. */
int cogo_executor_give_way(co_task *self);

/* For the stopper. Between these no local executor makes a task. `trimmed` says that the free
 * records have been gathered meanwhile. */
void cogo_executors_pause(void);
void cogo_executors_go_on(bool trimmed);

/* During a pause: false for each of the runtime's tasks that has not ended. */
bool cogo_task_may_be_local(const co_task *task);

/* In a child of fork: abandons the parent's local executors. */
void cogo_executors_forget(void (*forget_reactor)(struct reactor *reactor));

/* Tasks that have a kernel thread to themselves.
 *
 * The thread hosts a local executor with that one task, so handles, scopes, limits, cancellation
 * and hooks all work as they do elsewhere. The task waits in place: it polls the executor on its
 * own stack. A collector that stops the thread therefore always finds it on the stack that
 * pthread_getattr_np has reported. As the task ends it moves to a worker and joins the thread. */

struct own_thread;

/* Starts a thread that waits for its task. Returns 0, -EAGAIN, -ENOMEM or -EMFILE. */
int cogo_own_thread_start(struct own_thread **started);
/* Ends a thread that has been given no task. NULL is ignored. */
void cogo_own_thread_abandon(struct own_thread *thread);

/* Makes the task the thread's, but for its `executor`. */
void cogo_own_thread_assign(struct own_thread *own, co_task *task);
/* In place of launching a new task, which has been assigned. */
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
