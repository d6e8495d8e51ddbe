/* A mutex excludes, and leaves no waiter behind when one times out or is overtaken. A wait group
 * wakes its waiter, and is not touched once that has returned. The park is a stand-in. */
#include "explorer.h"

#include "sched/wait.h"

#include <cogo/mutex.h>
#include <cogo/waitgroup.h>

enum { TASKS = 3 };

static struct worker workers[TASKS];
static co_task tasks[TASKS];
static _Atomic int woken[TASKS];
static int begun, finished;

static co_mutex mutex;
static co_waitgroup group;
static _Atomic int guarded;
static int sections;

/* A deadline passes at once, unless a waker comes first. */
int cogo_wait_park(co_task *self, int64_t deadline)
{
    if (deadline == NEVER || !wait_claim(self, -ETIMEDOUT))
        model_take(&woken[self - tasks]);
    task_move(self, TASK_READY, TASK_RUNNING);
    return self->outcome;
}

void cogo_wait_wake(co_task *task)
{
    model_assert(!atomic_exchange(&woken[task - tasks], 1), "a task is woken twice");
}

void cogo_wait_wake_all(struct task_list claimed)
{
    for (co_task *task; (task = task_list_pop(&claimed));)
        cogo_wait_wake(task);
}

void cogo_budget_spent(struct executor *executor)
{
    (void)executor;
}

static void begin_task(void)
{
    int index = begun++;
    tasks[index] = (co_task){.state = TASK_RUNNING, .limit = NEVER};
    workers[index].executor.kind = &cogo_worker_kind;
    workers[index].executor.bias_holder = NO_HOLDER;
    workers[index].executor.current = &tasks[index];
    workers[index].executor.calls.left = 100; /* so that the fast paths are taken */
    model_become(&workers[index].executor);
}

static void add_and_unlock(void)
{
    store_relaxed(&guarded, load_relaxed(&guarded) + 1);
    sections++;
    co_mutex_unlock(&mutex);
}

static void lock_once(void)
{
    begin_task();
    co_mutex_lock(&mutex);
    add_and_unlock();
    finished++;
}

static void lock_in_time(void)
{
    begin_task();
    if (!co_mutex_timedlock(&mutex, (co_deadline){2 * SECOND}))
        add_and_unlock();
    finished++;
}

static void mutex_at_rest(void)
{
    model_assert(finished == begun, "a task waits for a free mutex");
    model_assert(load_relaxed(&guarded) == sections, "an update under the mutex is lost");
    model_assert(!mutex.word && !mutex.waiters, "a mutex that nobody wants is not zero");
}

static _Atomic int results[2];
/* With the guard bit set, so that whoever still touches the group never ends. */
static const uint64_t freed = UINT64_MAX;

static void expect_two(void)
{
    co_waitgroup_add(&group, 2);
}

static void finish_work(void)
{
    _Atomic int *result = &results[begun];
    begin_task();
    store_relaxed(result, 1);
    co_waitgroup_done(&group);
    finished++;
}

static void wait_and_free(void)
{
    begin_task();
    if (co_waitgroup_wait(&group, (co_deadline){2 * SECOND}))
        co_waitgroup_wait(&group, CO_FOREVER);
    model_assert(load_relaxed(&results[0]) && load_relaxed(&results[1]), "a result is not seen");
    store_relaxed((_Atomic uint64_t *)&group.word, freed);
    finished++;
}

static void group_at_rest(void)
{
    model_assert(finished == begun, "a task waits for a group that is done");
    model_assert(group.word == freed, "a group is written after its wait has returned");
}

const struct scenario model_scenarios[] = {
    {"mutex", NULL, {lock_once, lock_once, lock_in_time}, mutex_at_rest},
    {"wait-group", expect_two, {finish_work, finish_work, wait_and_free}, group_at_rest},
    {0},
};
