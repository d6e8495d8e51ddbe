/* What the scheduler tells lib/inspect, and lets it decide.
 *
 * While there is an observer, the scheduler starts each turn of a task with maintenance due, so
 * that the task can only go back to the scheduler. A direct switch between tasks thus has nothing
 * to report. An observer never waits or switches, and leaves errno alone. */
#pragma once

#include "sched/worker.h"

struct observer {
    /* In the spawner or the waker, before the task is in a run queue. */
    void (*spawned)(co_task *task);
    void (*woken)(co_task *task);
    void (*stolen)(struct worker *victim, int count);
    /* In the scheduler. A shared-stack task has its bytes in place. */
    void (*resuming)(struct worker *worker, co_task *task);
    /* One of these ends each turn that `resuming` began, on the task's stack. */
    void (*suspending)(struct worker *worker, co_task *task);
    void (*ending)(struct worker *worker, co_task *task);
};

/* NULL while nobody looks. It points to a constant, so there is nothing to order. */
extern HIDDEN _Atomic(const struct observer *) cogo_observer;

static inline const struct observer *observer_present(void)
{
    return load_relaxed(&cogo_observer);
}

#define OBSERVE(event, ...)                                   \
    do {                                                      \
        const struct observer *observer = observer_present(); \
        if (unlikely(observer))                               \
            observer->event(__VA_ARGS__);                     \
    } while (0)

static inline void observer_begin_turn(struct worker *worker, co_task *task)
{
    worker->observer = observer_present();
    if (likely(!worker->observer))
        return;
    store_relaxed(&worker->switches.left, 0);
    worker->observer->resuming(worker, task);
}

/* Takes the place of the scheduler on the only worker. */
struct driver {
    /* Returns once no task is left. */
    void (*run)(struct worker *worker);
    /* Whether the running task yields now. Asked at the start of each call that can wait. */
    bool (*preempts)(void);
};

/* Fixed while the runtime runs, and usually NULL. */
extern HIDDEN const struct driver *cogo_driver;
