/* Workers, and the state that they share. A worker is a thread that runs tasks; between tasks, and
 * only when there is more to do than pick the next, it runs on its own stack: the scheduler. */
#pragma once

#include "arch/cpu.h"
#include "base/asymmetric_lock.h"
#include "base/poller.h"
#include "base/thread.h"
#include "identity/identity.h"
#include "sched/blocks.h"
#include "sched/deque.h"
#include "sched/records.h"
#include "sched/sample.h"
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

enum { SIGNAL_STACK_SIZE = 256 << 10, MOST_WORKERS = 4096 };

/* The order in which ready tasks are served: see priority.h. */
enum level {
    LEVEL_URGENT,
    LEVEL_NORMAL_HOLDER,
    LEVEL_NORMAL,
    LEVEL_BACKGROUND_HOLDER,
    LEVEL_BACKGROUND,
    LEVELS,
};

/* Which tasks may be taken out of a worker's queue. A placed one is new, and was sent there to even
 * out the residents. */
enum rescue_reach { RESCUE_NOTHING, RESCUE_UNPLACED, RESCUE_UNPINNED };

/* How the last rescue left a worker's queue: holding only tasks beyond its reach, which the next
 * need not look at again, though there may be millions. */
struct rescue_mark {
    _Atomic uint64_t queued;
    _Atomic uint8_t reach;
    co_task *last;
};

enum worker_role {
    ROLE_ABSENT, /* no thread */
    ROLE_HIRED,
    ROLE_DISMISSED, /* it runs only the tasks pinned to it */
    ROLE_RETIRED,   /* a spare whose thread is about to give up its place */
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

    /* The owner under the queue lock, or a visitor. So are the cached stacks. */
    struct asymmetric_lock queue_lock;
    _Atomic bool resting;        /* in its reactor, or about to be */
    _Atomic int eager_wakes;     /* this many wake-ups skip run_next, so that they can be stolen */
    _Atomic(co_task *) run_next; /* the task that the running one woke last */
    struct task_list queue;      /* tasks that yielded, were woken by an event, or are pinned */
    _Atomic uint64_t queued, dequeued;
    _Atomic unsigned pinned_levels; /* a bit for each of `pinned` that holds a task */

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
    int index;                        /* -1 for a guest */
    bool guest;                       /* see local_executor.h */
    char *shared_bottom, *shared_end; /* a guest's are those of its running task */
    bool waits_in_place;              /* these two are for a guest that is a task's own thread */
    _Atomic(co_task *) sole_task;
    struct reactor *reactor;
    bool has_own_shared_stack; /* outside the region */
    pthread_t thread;
    void *signal_stack;

    /* Anyone. */
    CACHE_ALIGNED _Atomic(co_task *) inbox; /* a stack of tasks that were sent here */
    _Atomic bool sleeping;                  /* whoever clears it interrupts the reactor */
    struct worker *next_idle, **idle_link; /* under the idle lock; idle_link is NULL off the list */
    bool alarm_is_set;                     /* likewise */
    CACHE_ALIGNED _Atomic int residents;   /* tasks that are likely to stay: see placement.h */
    _Atomic uint32_t role;                 /* a futex, for the stopper */
    _Atomic bool spare;                    /* it may retire: see staffing.h */
    _Atomic bool held;                     /* an idle worker has found it in a long turn */
    _Atomic bool stuck;                    /* the monitor has found it in a very long one */
    _Atomic bool hogged;                   /* and the task is to blame, not the machine */
    _Atomic uint64_t hogs;

    /* Whoever looks at it. */
    CACHE_ALIGNED _Atomic uint64_t noted_turn;
    _Atomic int64_t noted_at;
    struct worker_sample sample;

    CACHE_ALIGNED struct timer_heap timers;
    struct deque deque;
    CACHE_ALIGNED struct caches caches;
    struct worker_signals signals;
    struct block_cache blocks; /* the owner */

    /* Under the queue lock. */
    struct rescue_mark mark;
    struct task_list pinned[LEVELS]; /* ranked tasks: see priority.h */
    unsigned pinned_go_first;
};

enum runtime_phase { PHASE_STOPPED, PHASE_RUNNING, PHASE_STOPPING, PHASE_EXITING };

struct scheduler {
    /* Fixed while the runtime runs. In `config` every default is filled in. */
    co_config config;
    unsigned stack_class;
    const struct event_handler *events;
    sigset_t signal_mask;
    cpu_set_t cores;
    struct worker *workers; /* an array: see staffing.h */
    int places;             /* its length */
    int most_spares;        /* for blocked workers; config.spares is the most for computing ones */
    bool is_simulated;

    /* Written under the staffing lock. */
    _Atomic int regular;
    _Atomic int staffed;       /* no later place has a thread */
    _Atomic int worker_count;  /* places that have been set up */
    int (*usable_cores)(void); /* NULL if the user has set the number of workers */
    struct thread_lock staffing_lock;

    struct departures departures;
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

static inline int regular_workers(void)
{
    /* Acquire: pairs with the release that counts a worker in once it has a lasting thread. */
    return atomic_load_explicit(&cogo_scheduler.regular, memory_order_acquire);
}

static inline int staffed_workers(void)
{
    /* Seq_cst: pairs with the store that comes before a new thread's first push. */
    return atomic_load(&cogo_scheduler.staffed);
}

#define FOR_WORKERS_UP_TO(each, count)                                                    \
    for (struct worker * (each) = cogo_scheduler.workers, *each##_end = (each) + (count); \
         (each) < each##_end; (each)++)

#define FOR_EACH_WORKER(each) FOR_WORKERS_UP_TO(each, worker_count())
#define FOR_EACH_STAFFED_WORKER(each) FOR_WORKERS_UP_TO(each, staffed_workers())

static inline bool worker_is_dismissed(struct worker *worker)
{
    return load_relaxed(&worker->role) == ROLE_DISMISSED;
}

/* If not, that lasts until the runtime stops. */
static inline bool worker_may_retire(struct worker *worker)
{
    return load_relaxed(&worker->spare);
}

/* Two that look at once may mix their notes up, which only makes one of them early or late. */
static inline void worker_note_turn(struct worker *worker, uint64_t ticks, int64_t now)
{
    store_relaxed(&worker->noted_turn, ticks);
    store_relaxed(&worker->noted_at, now);
}

static inline void worker_clear_held(struct worker *worker)
{
    if (unlikely(load_relaxed(&worker->held)))
        store_relaxed(&worker->held, false);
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
void cogo_worker_close(struct worker *worker);
