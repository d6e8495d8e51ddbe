/* Workers, and the state that they share. A worker is a thread that runs tasks; between tasks, and
 * only when there is more to do than pick the next, it runs on its own stack: the scheduler. */
#pragma once

#include "arch/cpu.h"
#include "base/asymmetric_lock.h"
#include "base/poller.h"
#include "identity/identity.h"
#include "sched/blocks.h"
#include "sched/deque.h"
#include "sched/records.h"
#include "sched/timer_heap.h"
#include "stack/guard.h"

#include <cogo/runtime.h>

#include <pthread.h>
#include <sched.h>
#include <signal.h>

/* What a thread needs to spawn without a lock. */
struct caches {
    _Atomic uint64_t spawns;
    struct record_cache records;
    struct stack_cache stacks;
};

/* Counts events down to the next look at the clock. The interval adapts to their rate, and the
 * monitor zeroes the count in case the rate has dropped. */
struct budget {
    _Atomic int left;
    int interval;
    int64_t looked_at;
};

/* The C++ runtime's per-thread record of caught and uncaught exceptions. */
struct exception_state {
    uintptr_t words[2];
};

/* The owner's. See task_identity.h. */
struct worker_identities {
    struct identity *held; /* by the running task; NULL if that holds none */
    struct identity *in_use;
    struct identity *free;
    int free_count;
    uint64_t thread_known_in; /* the turn in which a task last learnt its kernel thread */
    struct identity home;
};

/* The owner's. See signal_mask.h. */
struct worker_signals {
    uintptr_t task_has_mask; /* a whole word, so that a switch tests it together with others */
    uint64_t task_mask;
    struct own_signals *own; /* of the running task, if it has them: see own_signals.h */
    bool mask_is_handed_on;  /* the thread's is that of the task which is about to run */
    uint64_t awaited;        /* blocked for the tasks that wait for them here */
    uint32_t waiters[64];    /* how many do, for each */
};

enum { SIGNAL_STACK_SIZE = 256 << 10 };

enum worker_role {
    ROLE_ABSENT, /* no thread */
    ROLE_HIRED,
    ROLE_DISMISSED, /* a spare that runs only the tasks pinned to it */
    ROLE_RETIRED,   /* a spare whose thread has ended, or is about to */
};

/* Anyone may glance at an atomic field. The comments say who writes. */
struct worker {
    /* The owner. */
    _Atomic(co_task *) current; /* NULL in the scheduler */
    co_task *departed;   /* the task that is leaving its stack, where `arrive` is to say so */
    stack_id vacated;    /* of the task that ended last, kept warm for the next to start */
    struct fiber *ended; /* under a sanitizer: that task's fiber, until `arrive` closes it */
    co_task *chosen;     /* picked, but only the scheduler can run it */
    int *errno_location;
    struct exception_state *exceptions;
    const struct observer *observer; /* of the running task's turn */
    _Atomic uint64_t ticks;          /* times that it has picked a task or found none */
    struct budget switches, calls;
    uint64_t mutex_guess; /* the flags that the next mutex is likely to have */
    struct worker_identities identities;
    int no_switch; /* above 0 while hooks must not switch tasks */

    /* The owner under the queue lock, or the monitor on a visit. So are the cached stacks. */
    struct asymmetric_lock queue_lock;
    _Atomic bool resting;        /* in its reactor, or about to be */
    _Atomic int eager_wakes;     /* this many wake-ups skip run_next, so that they can be stolen */
    _Atomic(co_task *) run_next; /* the task that the running one woke last */
    struct task_list queue;      /* tasks that yielded, were woken by an event, or are pinned */
    _Atomic uint64_t queued, dequeued;

    /* The owner. */
    context scheduler;
    _Atomic bool scratch; /* for a switch that leaves no task behind to clear */
    struct guard_holder guards;
    struct fiber *scheduler_fiber;
    co_task *shared_occupant; /* whose bytes are on the shared stack */
    int64_t now;              /* a recent time */
    int64_t slice_began;
    uint64_t slice_tick;
    uint32_t random;
    _Atomic uint64_t finishes, steals, sleeps, wakeups;
    _Atomic uint64_t saved_bytes; /* held by the copies of shared stacks */
    _Atomic int thread_id;        /* the kernel's; 0 without a thread */

    /* Fixed while the thread runs. */
    int index; /* -1 for a guest */
    bool spare;
    bool guest;                       /* see local_executor.h */
    char *shared_bottom, *shared_end; /* a guest's are those of its running task */
    bool waits_in_place;              /* these two are for a guest that is a task's own thread */
    _Atomic(co_task *) sole_task;
    struct reactor *reactor;
    pthread_t thread;
    void *signal_stack;

    /* Anyone. */
    CACHE_ALIGNED _Atomic(co_task *) inbox; /* a stack of tasks that were sent here */
    _Atomic bool sleeping;                  /* whoever clears it interrupts the reactor */
    struct worker *next_idle, **idle_link; /* under the idle lock; idle_link is NULL off the list */
    CACHE_ALIGNED _Atomic int residents;   /* tasks that are likely to stay: see placement.h */
    _Atomic bool stuck;                    /* the monitor */
    _Atomic uint64_t hogs;                 /* the monitor */
    _Atomic int role;

    CACHE_ALIGNED struct timer_heap timers;
    struct deque deque;
    CACHE_ALIGNED struct caches caches;
    struct worker_signals signals;
    struct block_cache blocks; /* the owner */
};

enum runtime_phase { PHASE_STOPPED, PHASE_RUNNING, PHASE_STOPPING, PHASE_EXITING };

struct scheduler {
    /* Fixed while the runtime runs. In `config` every default is filled in. */
    co_config config;
    unsigned stack_class;
    const struct event_handler *events;
    sigset_t signal_mask;
    cpu_set_t cores;
    struct worker *workers; /* config.workers of them, and then room for the spares */

    _Atomic int worker_count; /* those that have been set up; spares are never counted out */
    _Atomic int phase;
    /* Bumped, as a futex, by a worker that runs dry while the runtime stops or drains. */
    _Atomic uint32_t stop_progress;
    _Atomic int drainers; /* threads in co_drain */
};

extern HIDDEN struct scheduler cogo_scheduler;
extern HIDDEN THREAD_LOCAL struct worker *cogo_thread_worker;
CPU_DECLARE_THREAD_LOCAL(cogo_thread_worker);

/* NULL on a plain thread. A task may be on another worker after any call that can wait. */
static inline struct worker *current_worker(void)
{
    struct worker *worker;
    CPU_READ_THREAD_LOCAL(worker, cogo_thread_worker);
    return worker;
}

static inline co_task *running_task(struct worker *worker)
{
    return load_relaxed(&worker->current);
}

/* The calling task if libc may be left waiting while other tasks run on this thread, else NULL. */
static inline co_task *switchable_task(void)
{
    struct worker *worker = current_worker();
    if (!worker || worker->no_switch || load_relaxed(&worker->queue_lock.owner_inside))
        return NULL;
    co_task *task = running_task(worker);
    return task && load_relaxed(&task->state) == TASK_RUNNING ? task : NULL;
}

static inline int worker_count(void)
{
    /* Acquire: pairs with the release that counts a spare in once it is set up. */
    return atomic_load_explicit(&cogo_scheduler.worker_count, memory_order_acquire);
}

#define FOR_EACH_WORKER(each)                                                                    \
    for (struct worker * (each) = cogo_scheduler.workers, *each##_end = (each) + worker_count(); \
         (each) < each##_end; (each)++)

static inline bool worker_is_dismissed(struct worker *worker)
{
    return worker->spare && load_relaxed(&worker->role) == ROLE_DISMISSED;
}

/* For the owner under the queue lock, when it is not on that stack. */
static inline void worker_release_vacated(struct worker *worker)
{
    if (worker->vacated)
        stack_release(&worker->caches.stacks, worker->vacated);
    worker->vacated = 0;
}

/* A number below `bound`. */
static inline uint32_t worker_random(struct worker *worker, uint32_t bound)
{
    worker->random = worker->random * 1664525U + 1013904223U;
    return (uint32_t)((uint64_t)worker->random * bound >> 32);
}

/* Counts one event, and says whether to look at the clock. */
static inline bool budget_tick(struct budget *budget)
{
    int left = load_relaxed(&budget->left) - 1;
    store_relaxed(&budget->left, left);
    return left < 0;
}

static inline void budget_refill(struct budget *budget, int64_t now)
{
    enum { LONGEST_INTERVAL = 511 };
    int64_t elapsed = now - budget->looked_at;
    if (elapsed < 15 * MICROSECOND)
        budget->interval = (2 * budget->interval + 1) & LONGEST_INTERVAL;
    else if (elapsed > 60 * MICROSECOND)
        budget->interval = elapsed > 250 * MICROSECOND ? 0 : budget->interval / 4;
    budget->looked_at = now;
    store_relaxed(&budget->left, budget->interval);
}

/* Sets a zeroed worker up, without a thread. Both return 0 or a negative errno value. */
int cogo_worker_open(struct worker *worker);
int cogo_worker_hire(struct worker *worker);
/* Points the worker at the calling thread's errno and exceptions. */
void cogo_worker_meet_thread(struct worker *worker, struct exception_state *without_cxx);
/* Waits for the worker's thread, if it has one, which has been told to end or has retired. */
void cogo_worker_join(struct worker *worker);
void cogo_worker_close(struct worker *worker);
