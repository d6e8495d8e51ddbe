/* A worker is an executor that shares work with others, and that the monitor watches. This header
 * is private to lib/sched. */
#pragma once

#include "base/deque.h"
#include "base/internal_fd.h"
#include "sched/executor.h"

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
enum rescue_reach { RESCUE_UNPLACED, RESCUE_UNPINNED, RESCUE_REACHES };

/* Up to `last`, a worker's queue holds only tasks that are beyond a certain reach. The next rescue
 * with that reach need not look at them again, and there may be millions. `queued` counts up to
 * there. Each reach has its own mark, as the standby and the monitor may take turns. */
struct rescue_mark {
    _Atomic uint64_t queued;
    co_task *last;
};

/* Why a worker does not get on: see monitor.c. */
enum hindrance { UNHINDERED, COMPUTING, BLOCKED };

/* The monitor's, for each worker. Valid when zeroed. */
struct worker_sample {
    uint64_t ticks;
    int64_t turn_seen_at; /* when the present turn was first seen */
    int64_t turn_cpu;     /* the thread's CPU time at the first look in that turn, or 0 */
    int64_t cpu, cpu_at;  /* at the last look, and when that was; 0 after it has parked */
    int64_t next_look;
    int times_asleep; /* looks in a row that found it so */
    enum hindrance hindrance;
    bool in_same_turn; /* as at the sample before */
    bool counted_as_hog;
};

enum worker_role {
    ROLE_ABSENT, /* no thread */
    ROLE_HIRED,
    ROLE_DISMISSED, /* it runs only the tasks pinned to it */
    ROLE_RETIRED,   /* a spare whose thread is about to give up its place */
};

/* Anyone may glance at an atomic field. The comments say who writes. */
struct worker {
    struct executor executor;
    struct deque deque;

    /* The owner under the queue lock, or a remote holder. */
    CACHE_ALIGNED _Atomic bool parked; /* in its reactor, or about to be */
    _Atomic unsigned pinned_levels;    /* a bit for each of `pinned` that holds a task */
    struct task_list pinned[LEVELS];   /* ranked tasks: see priority.h */
    struct rescue_mark marks[RESCUE_REACHES];

    /* The owner. */
    unsigned pinned_go_first;
    _Atomic uint64_t steals, sleeps;

    /* Under the idle lock. */
    struct worker *next_idle, **idle_link; /* idle_link is NULL off the list */
    bool alarm_is_set;

    /* Anyone, and seldom. */
    CACHE_ALIGNED _Atomic uint32_t role; /* a futex, for the stopper */
    _Atomic bool spare;                  /* it may retire: see staffing.h */
    _Atomic bool held;                   /* an idle worker has found it in a long turn */
    _Atomic bool stuck;                  /* the monitor has found it in a very long one */
    _Atomic bool hogged;                 /* and the task is to blame, not the machine */
    bool starts_as_spare;                /* set before its thread starts */
    _Atomic uint64_t hogs;

    /* Whoever looks at it: the standby, and for the sample the monitor. */
    CACHE_ALIGNED _Atomic uint64_t noted_turn;
    _Atomic int64_t noted_at;
    struct worker_sample sample;
    struct internal_fd state_file; /* opened when the thread becomes a lasting one */
};

extern HIDDEN const struct executor_kind cogo_worker_kind;

/* The executor is not a local one, or is NULL. */
static inline struct worker *worker_of(const struct executor *executor)
{
    _Static_assert(offsetof(struct worker, executor) == 0, "NULL stays NULL");
    return (struct worker *)executor;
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

/* Sets a zeroed worker up, without a thread. Both return 0 or a negative errno value. */
int cogo_worker_open(struct worker *worker);
int cogo_worker_hire(struct worker *worker);
void cogo_worker_close(struct worker *worker);

/* The worker's loop. Returns when the runtime exits, or when a spare retires. */
void cogo_scheduler_run(struct worker *worker);
