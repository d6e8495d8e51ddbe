/* What the scheduler tells lib/inspect, and lets it decide.
 *
 * While there is an observer, the scheduler starts each turn of a task with maintenance due, so
 * that the task can only go back to the scheduler. A direct switch between tasks thus has nothing
 * to report. An observer never waits or switches, and leaves errno alone. */
#pragma once

#include "sched/executor.h"

struct observer {
    /* In the spawner or the waker, before the task is in a run queue. */
    void (*spawned)(co_task *task);
    void (*woken)(co_task *task);
    void (*stolen)(int victim, int count);
    /* In the scheduler. A shared-stack task has its bytes in place. */
    void (*resuming)(struct executor *executor, co_task *task);
    /* One of these ends each turn that `resuming` began, on the task's stack. */
    void (*suspending)(struct executor *executor, co_task *task);
    void (*ending)(struct executor *executor, co_task *task);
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

static inline void observer_begin_turn(struct executor *executor, co_task *task)
{
    executor->observer = observer_present();
    if (likely(!executor->observer))
        return;
    store_relaxed(&executor->switches.left, 0);
    executor->observer->resuming(executor, task);
}

/* Takes the place of the scheduler on the only worker. */
struct driver {
    /* Returns once no task is left. */
    void (*run)(void);
    /* Whether the running task yields now. Asked at the start of each call that can wait. */
    bool (*preempts)(void);
};

/* Fixed while the runtime runs, and usually NULL. */
extern HIDDEN const struct driver *cogo_driver;
