/* Guests: threads of the program's that run tasks of their own, a turn at a time, when they choose.
 *
 * A guest is a worker, with a reactor, timers, an inbox and a queue, that the scheduler knows
 * nothing of. It is the thread's worker only during a turn or a dispatch. Its tasks are pinned to
 * it, are never preempted, and always come back to the thread's own stack. To the runtime it is an
 * outsider: what its tasks spawn or wake runs on the workers, and it goes on when they stop.
 *
 * A waker may still be kicking a guest whose thread has ended, so guests are reused, never freed.
 * Unless noted, the calls are for the guest's own thread. */
#pragma once

#include "sched/spawn.h"
#include "sched/worker.h"

struct guest {
    struct worker worker;
    struct exception_state no_exceptions;
    int64_t next_trim;
    int trims_left;
    /* Under the guests' lock. */
    struct guest *next;
    bool vacant;
    uint64_t tasks_made, tasks_dropped;
};

/* A stack that some of one guest's tasks take turns on. */
struct guest_stack {
    char *bottom, *end;
    co_task *occupant;
};

/* The runtime has been started at least once. Returns 0 or a negative errno value. */
int cogo_guest_open(struct guest **opened);
/* The same in two steps, of which any thread may take the first. */
int cogo_guest_reserve(struct guest **reserved);
void cogo_guest_enter(struct guest *guest);
void cogo_guest_close(struct guest *guest);
/* For anyone: whether its thread has ended. */
bool cogo_guest_is_vacant(struct guest *guest);

/* A NEW task with a handle, in no queue, with the hooks off. NULL if memory is short. */
co_task *cogo_guest_create(struct guest *guest, const struct spawn_request *request);
/* For anyone: undoes that, handle and all, for a task that has not run. */
void cogo_guest_destroy(struct guest *guest, co_task *task);

/* From the thread's own stack: gives a turn to a NEW or READY task that is in no queue. `shared` is
 * NULL for a task with a private stack. */
void cogo_guest_run(struct guest *guest, co_task *task, struct guest_stack *shared);

/* Queues the tasks whose events and deadlines have come. If none is queued it first sleeps, at most
 * until `deadline`. */
void cogo_guest_poll(struct guest *guest, int64_t deadline);
/* The oldest queued task, or NULL. */
co_task *cogo_guest_take(struct guest *guest);
/* Takes a READY task out of the queue, waiting for its waker to put it there. */
void cogo_guest_extract(struct guest *guest, co_task *task);

/* For a guest's task, in a call where it expects to wait: goes to the back of the queue. Returns 0,
 * or -ECANCELED if it has been doomed meanwhile. */
int cogo_guest_give_way(co_task *self);

/* For the stopper. Between these no guest makes a task. `trimmed` says that the free records have
 * been gathered meanwhile. */
void cogo_guests_pause(void);
void cogo_guests_go_on(bool trimmed);

/* During a pause: false for each of the runtime's tasks that has not ended. */
static inline bool task_may_be_guests(const co_task *task)
{
    /* The worker of a task that ended before a restart is gone. */
    uint8_t state = load_relaxed(&task->state);
    if (state == TASK_FREE || state == TASK_DONE)
        return true;
    /* Acquire: pairs with cogo_own_thread_launch. */
    struct worker *host = atomic_load_explicit(&task->worker, memory_order_acquire);
    return host && host->guest && load_relaxed(&host->sole_task) != task;
}

/* In a child of fork: abandons the parent's guests. */
void cogo_guests_forget(void (*forget_reactor)(struct reactor *reactor));
