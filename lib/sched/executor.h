/* An executor is what a thread needs in order to run tasks: the running task, its private queues,
 * timers and a reactor. Between tasks, and only when there is more to do than pick the next, the
 * thread runs on its own stack, which is called the scheduler.
 *
 * There are two kinds. A worker (worker.h) adds what is needed to share work with other threads. A
 * local executor (local_executor.h) runs only the tasks that are pinned to it. */
#pragma once

#include "arch/cpu.h"
#include "base/asymmetric_lock.h"
#include "base/bias.h"
#include "base/packed.h"
#include "base/poller.h"
#include "base/thread.h"
#include "base/timer_heap.h"
#include "identity/identity.h"
#include "sched/caches.h"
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
struct executor_identities {
    struct identity *held; /* by the running task; NULL if that holds none */
    struct identity *in_use;
    struct identity *free;
    int free_count;
    uint64_t thread_known_in; /* the turn in which a task last learnt its kernel thread */
    struct identity home;
};

struct executor;

/* What lib/signals keeps for an executor, on its thread. The scheduler only reads it. */
struct executor_signals {
    uintptr_t task_has_mask; /* a whole word, so that a switch tests it together with others */
    uint64_t task_mask;
    uint64_t raised;         /* by the running task, for itself, while it blocked them */
    struct own_signals *own; /* of the running task, if it has them: see own_signals.h */
    bool mask_is_handed_on;  /* the thread's is that of the task which is about to run */
    uint64_t awaited;        /* blocked for the tasks that wait for them here */
    uint32_t waiters[64];    /* how many do, for each */
};

/* What a suspended task keeps on its stack. */
struct suspended_signals {
    struct own_signals *own; /* if it has those; the rest is then not used */
    uint64_t mask;
    struct pending_signal *pending; /* those that were sent to it while it blocked them */
};

/* What lib/signals does for a task that has a signal mask or signals of its own. */
struct signal_keeper {
    /* Around a switch away from the task. `next` is the task that follows at once, if any. */
    void (*suspend)(struct executor *executor, struct suspended_signals *saved,
                    const co_task *next);
    void (*resume)(struct executor *executor, struct suspended_signals *saved);
    /* As the task ends. */
    void (*discard)(struct executor *executor, co_task *self);
    /* As the task that has the identity ends. */
    void (*drop_pending)(struct identity *identity);
    /* For a spawn: cogo_own_signals_new and cogo_own_signals_grant. */
    struct own_signals *(*create)(void);
    void (*grant)(co_task *task, struct own_signals *own);
};

/* What a worker and a local executor do differently, apart from the caches that the second leaves
 * closed. None of it lies on the usual path of a spawn, a wake-up or a switch.
 * The executor is the caller's, unless the comment says "for anyone". */
struct executor_kind {
    /* Passes on a claimed task that is not to run here. */
    void (*send)(struct executor *executor, co_task *task);
    /* Queues a claimed task while `eager_wakes` is above 0, and drops the queue lock. */
    void (*wake_eagerly)(struct executor *executor, co_task *task);
    /* Whether to send on an unpinned task that an event has woken, and that last ran elsewhere.
     * With `keeps_one`, a worker whose queue is empty would rather have the task. */
    bool (*sends_back)(struct executor *executor, const co_task *task, bool keeps_one);
    /* These queue a task by its priority, or return false where priorities do not count. The second
     * is for a pinned task, under the queue lock. */
    bool (*push_ranked)(struct executor *executor, co_task *task);
    bool (*push_ranked_pinned)(struct executor *executor, co_task *task);
    /* Whether the running task may be keeping one of a higher class waiting. */
    bool (*is_outranked)(struct executor *executor);
    /* Refills the budget of calls, and says whether the running task has to yield. */
    bool (*preempts)(struct executor *executor);
    /* Optional, under a sanitizer: tells it that this turn precedes the next. */
    void (*order_turns)(struct executor *executor);

    /* For anyone: whether an unpinned task that is sent there can expect to run soon. */
    bool (*takes_tasks)(struct executor *executor);
    /* For anyone: whether its thread may end once it has no residents. */
    bool (*may_retire)(struct executor *executor);
    /* For anyone: whether it will always run an unpinned task that is sent there. */
    bool (*is_lasting)(struct executor *executor);

    bool is_monitored;       /* so offers to its tasks can be recalled: see offer.h */
    bool runs_stackless;     /* it can find a stack for a task that has given its own up */
    bool keeps_signal_masks; /* it changes the thread's mask as it changes tasks */
};

enum { SIGNAL_STACK_SIZE = 256 << 10 };

/* Anyone may glance at an atomic field. The comments say who writes. */
struct executor {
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
    uint64_t mutex_guess;            /* the flags that the next mutex is likely to have */
    struct bias_holder *bias_holder; /* fixed */
    struct executor_identities identities;
    int no_switch; /* above 0 while hooks must not switch tasks */

    /* The owner under the queue lock, or a remote holder. So are the cached stacks. */
    struct asymmetric_lock queue_lock;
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
    _Atomic uint64_t finishes, wakeups;
    _Atomic uint64_t saved_bytes; /* held by the copies of shared stacks */
    _Atomic int thread_id;        /* the kernel's; 0 without a thread */

    /* Fixed while the thread runs. */
    int index; /* a worker's, or -1 */
    const struct executor_kind *kind;
    char *shared_bottom, *shared_end; /* a local one's are those of its running task */
    bool waits_in_place; /* these two are for a local one that is a task's own thread */
    _Atomic(co_task *) sole_task;
    struct reactor *reactor;
    bool has_own_shared_stack; /* outside the region */
    pthread_t thread;
    void *signal_stack;

    /* Anyone. */
    CACHE_ALIGNED _Atomic(co_task *) inbox; /* a stack of tasks that were sent here */
    _Atomic bool sleeping;                  /* whoever clears it interrupts the reactor */
    CACHE_ALIGNED _Atomic int residents;    /* tasks that are likely to stay: see run_queue.h */

    CACHE_ALIGNED struct timer_heap timers;
    CACHE_ALIGNED struct caches caches;
    struct executor_signals signals;
    struct block_cache blocks; /* the owner */
    struct packed_pool copies; /* the owner: see shared_stack.h */
    size_t most_packed_units;  /* of a copy in that pool; 0 if the pool is not used */
};

enum { MOST_WORKERS = 4096 };

enum runtime_phase { PHASE_STOPPED, PHASE_RUNNING, PHASE_STOPPING, PHASE_EXITING };

struct scheduler {
    /* Fixed while the runtime runs. In `config` every default is filled in. */
    co_config config;
    unsigned stack_class;
    const struct event_handler *events;
    const struct signal_keeper *signals;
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
    _Atomic bool stop_is_forced; /* set, like the phase, before any task is cancelled */
    /* Bumped, as a futex, by a worker that runs dry while the runtime stops or drains. */
    _Atomic uint32_t stop_progress;
    _Atomic int drainers; /* threads in co_drain */
};

extern HIDDEN struct scheduler cogo_scheduler;
extern HIDDEN THREAD_LOCAL struct executor *cogo_thread_executor;
CPU_DECLARE_THREAD_LOCAL(cogo_thread_executor);

/* NULL on a plain thread. A task may be on another worker after any call that can wait. */
static inline struct executor *current_executor(void)
{
    struct executor *executor;
    CPU_READ_THREAD_LOCAL(executor, cogo_thread_executor);
    return executor;
}

static inline co_task *running_task(struct executor *executor)
{
    return load_relaxed(&executor->current);
}

/* The calling task if libc may be left waiting while other tasks run on this thread, else NULL. */
static inline co_task *switchable_task(void)
{
    struct executor *executor = current_executor();
    if (!executor || executor->no_switch || load_relaxed(&executor->queue_lock.owner_inside))
        return NULL;
    co_task *task = running_task(executor);
    return task && load_relaxed(&task->state) == TASK_RUNNING ? task : NULL;
}

/* Whether the caller can take task records from its executor, and give them back there. */
static inline bool executor_caches_records(const struct executor *executor)
{
    return executor && !executor->caches.records.closed;
}

/* For the owner under the queue lock, when it is not on that stack. */
static inline void executor_release_vacated(struct executor *executor)
{
    if (executor->vacated)
        stack_release(&executor->caches.stacks, executor->vacated);
    executor->vacated = 0;
}

/* A number below `bound`. */
static inline uint32_t executor_random(struct executor *executor, uint32_t bound)
{
    executor->random = executor->random * 1664525U + 1013904223U;
    return (uint32_t)((uint64_t)executor->random * bound >> 32);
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

/* Sets a zeroed executor up, without a thread or a reactor. Returns 0 or -ENOMEM. */
int cogo_executor_init(struct executor *executor, const struct executor_kind *kind, int index);
/* Points the executor at the calling thread's errno and exceptions. */
void cogo_executor_meet_thread(struct executor *executor, struct exception_state *without_cxx);
void cogo_executor_free(struct executor *executor);

/* Makes an executor look at its inbox and its timers, and a worker at its role. Safe in a signal
 * handler. */
void cogo_executor_kick(struct executor *executor);

/* Threads that use the runtime without being part of it. Between enter and leave they keep its
 * workers from being freed, if the phase that they found was not PHASE_STOPPED or PHASE_EXITING. */

struct external_threads {
    CACHE_ALIGNED _Atomic int inside;
    _Atomic uint64_t wakeups;
    struct spinlock lock; /* guards the caches */
    struct caches caches;
};

extern HIDDEN struct external_threads cogo_external;

static inline enum runtime_phase external_enter(void)
{
    /* Seq_cst, twice: the stopper sets the phase and then reads the count. */
    atomic_fetch_add(&cogo_external.inside, 1);
    return (enum runtime_phase)atomic_load(&cogo_scheduler.phase);
}

static inline void external_leave(void)
{
    /* Release: pairs with the load in external_wait_out. */
    atomic_fetch_sub_explicit(&cogo_external.inside, 1, memory_order_release);
}

static inline bool phase_has_workers(enum runtime_phase phase)
{
    return phase == PHASE_RUNNING || phase == PHASE_STOPPING;
}

static inline void external_wait_out(void)
{
    for (unsigned attempts = 0; atomic_load(&cogo_external.inside);)
        cogo_backoff(&attempts);
}

/* The deadline of a parked task. Its timer is in the heap of the worker where it parked; the task
 * withdraws it from wherever it resumes. */

/* Returns false when there is no memory. */
bool cogo_timer_arm(struct executor *executor, co_task *task, int64_t deadline);
void cogo_timer_withdraw(co_task *task);

static inline bool timers_are_due(struct executor *executor, int64_t now)
{
    return load_relaxed(&executor->timers.earliest) <= now;
}

/* Wakes the tasks whose deadline is `now` or earlier. For the owner or the monitor. Returns how
 * many timers fired. */
int cogo_timers_fire(struct executor *executor, int64_t now);

/* Moves all of a spare's timers to the first worker. Returns false when there is no memory. */
bool cogo_timers_hand_over(struct worker *spare);
