/* What the checks share in which one task parks on a worker and is resumed by the other.
 *
 * The run queue is a stand-in: a waker resumes the task on the other worker itself. The check
 * supplies cogo_context_switch, and the task's thread plays the task wherever it runs. */
#pragma once

#include "explorer.h"

#include "arch/jump.h"
#include "sched/switch.h"

static struct worker workers[2];
static struct exception_state no_exceptions;
static int error_number;
static co_task task;
static _Atomic int resumed; /* on which worker, from 1 */

/* The task runs on the first. */
static void set_up_workers(void)
{
    cogo_scheduler.workers = workers;
    for (int i = 0; i < 2; i++) {
        struct executor *executor = &workers[i].executor;
        executor->kind = &cogo_worker_kind;
        executor->index = i;
        executor->bias_holder = NO_HOLDER;
        executor->errno_location = &error_number;
        executor->exceptions = &no_exceptions;
        executor->switches.left = executor->calls.left = 100;
    }
    task = (co_task){
        .executor = &workers->executor, .state = TASK_RUNNING, .on_stack = true, .limit = NEVER};
    workers[0].executor.current = &task;
}

/* NOLINTBEGIN(misc-definitions-in-headers): each check is a program of its own. */
int cogo_context_start(context *save, void *top, void *arg, void *(*entry)(void *),
                       struct context_exit (*finish)(void *))
{
    (void)save, (void)top, (void)arg, (void)entry, (void)finish;
    model_fail("the task is started again");
}

int cogo_jump(context *save, context to, int value)
{
    (void)save, (void)to, (void)value;
    model_give_up("a sanitizer's switch has no stand-in");
}

void cogo_global_push(co_task *woken)
{
    /* Stands for the release of the queue's lock and the acquire of whoever takes the task. */
    static _Atomic int pushes;
    atomic_fetch_add_explicit(&pushes, 1, memory_order_acq_rel);
    struct executor *other =
        &workers[load_relaxed(&woken->executor) == &workers->executor].executor;
    model_become(other);
    cogo_switch_from_scheduler(other, woken);
    model_become(NULL);
}
/* NOLINTEND(misc-definitions-in-headers) */
