/* Starting and ending tasks, and the switches that take more than the steps of switch.h. */
#include "sched/switch.h"

#include "base/fiber.h"
#include "base/sys.h"
#include "sched/observer.h"
#include "sched/task.h"
#include "sched/wait.h"

#include <stdlib.h>

static void *task_main(void *executor);
static struct context_exit finish_and_go_on(void *result);

ALWAYS_INLINE int start_at(struct executor *executor, co_task *self, context *save, char *top)
{
    executor->departed = self;
    return cogo_context_start(save, top, executor, task_main, finish_and_go_on);
}

static NOINLINE int start_with_chores(struct executor *executor, co_task *self, context *save,
                                      co_task *task)
{
    prepare_start(executor, task);
    return start_at(executor, self, save,
                    task->kind == TASK_SHARED ? shared_stack_top(executor)
                                              : stack_top(task->stack));
}

NOINLINE int cogo_switch_to_new(struct executor *executor, co_task *self, context *save,
                                co_task *task)
{
    if (unlikely(task->kind != TASK_PRIVATE || task->resident ||
                 task->identity != executor->identities.held))
        return start_with_chores(executor, self, save, task);
    stack_id stack =
        likely(owner_trylock(&executor->queue_lock))
            ? stack_take_at_hand(&executor->caches.stacks, task->stack_class, &executor->vacated)
            : 0;
    owner_unlock(&executor->queue_lock);
    if (unlikely(!stack))
        return start_with_chores(executor, self, save, task);
    task->stack = stack;
    store_relaxed(&task->executor, executor);
    mark_running(executor, task, TASK_NEW);
    return start_at(executor, self, save, stack_top(stack));
}

NOINLINE int cogo_switch_carefully(struct executor *executor, co_task *self, context *save,
                                   co_task *next)
{
    if (self && executor->observer)
        executor->observer->suspending(executor, self);
    struct exception_state exceptions = *executor->exceptions;
    *executor->exceptions = (struct exception_state){0};
    struct suspended_signals signals;
    bool has_mask = executor->signals.task_has_mask;
    if (has_mask)
        cogo_scheduler.signals->suspend(executor, &signals, next);
    if (sanitizer_active()) {
        cogo_switch_sanitized(executor, self, save, next);
    } else if (next && is_new(next)) {
        cogo_switch_to_new(executor, self, save, next);
    } else {
        struct context_exit exit = prepare_resume(executor, next);
        cogo_context_switch(save, exit.to, exit.value, self ? &self->on_stack : &executor->scratch);
    }
    executor = current_executor();
    arrive(executor);
    *executor->exceptions = exceptions;
    if (has_mask)
        cogo_scheduler.signals->resume(executor, &signals);
    return self ? self->outcome : 0;
}

/* For a task that holds no private stack. Returns false if memory is short. */
static bool provide_stack(struct executor *executor, co_task *task)
{
    if (task->kind == TASK_SHARED)
        return executor->shared_occupant == task || cogo_shared_stack_occupy(executor, task);
    owner_lock(&executor->queue_lock);
    bool reserved = stack_reserve(&executor->caches.stacks, task->stack_class);
    owner_unlock(&executor->queue_lock);
    return reserved;
}

void cogo_switch_from_scheduler(struct executor *executor, co_task *task)
{
    for (unsigned attempts = 0; is_on_stack(task);)
        cogo_backoff(&attempts);
    if (is_new(task) && wants_placing(executor, task) &&
        cogo_place_elsewhere(worker_of(executor), task))
        return;
    if (task->kind != TASK_PRIVATE && !provide_stack(executor, task)) {
        /* It takes its turn again, until the occupant has ended or memory has come free. */
        owner_lock(&executor->queue_lock);
        queue_push(executor, task);
        owner_unlock(&executor->queue_lock);
        sys(SYS_sched_yield);
        return;
    }
    observer_begin_turn(executor, task);
    if (task->kind == TASK_STACKLESS)
        cogo_stackless_revive(task);
    if (unlikely(task->borrows_guard) && !is_new(task))
        cogo_guard_hold(&executor->guards, task_innermost_stack(task));
    cogo_switch_carefully(executor, NULL, &executor->scheduler, task);
    if (unlikely(executor->guards.latest))
        cogo_guard_holder_release(&executor->guards);
}

/* A task with a signal mask of its own holds its identity too. */
static NOINLINE void let_go_of_thread(struct executor *executor, co_task *self)
{
    if (executor->signals.task_has_mask)
        cogo_scheduler.signals->discard(executor, self);
    if (self->identity)
        cogo_identity_task_ends(executor, self);
}

/* Ends the calling task, and returns the worker with the next task in `chosen` and the stack that
 * we are still on in `vacated`. */
ALWAYS_INLINE struct executor *finish(void *result, bool sanitized)
{
    struct executor *executor;
    co_task *self;
    for (;; self->attachments->kind->finish(self, self->attachments)) {
        executor = current_executor();
        /* In a child of fork the task is the only thread, and has just ended. */
        if (unlikely(!executor))
            exit(EXIT_SUCCESS);
        self = running_task(executor);
        if (likely(!self->attachments))
            break;
    }
    if (unlikely(self->identity))
        let_go_of_thread(executor, self);
    if (unlikely(executor->observer))
        executor->observer->ending(executor, self);
    if (unlikely(self->resident))
        cogo_resident_remove(self);
    stack_id stack = self->kind == TASK_SHARED ? 0 : self->stack;
    if (unlikely(!stack)) {
        cogo_shared_stack_free_copy(executor, self);
        executor->shared_occupant = NULL;
    }
    if (sanitized) {
        self->value = result; /* where a leak check finds it */
        executor->ended = cogo_fiber_end();
        happens_before(progress_token(self));
        happens_before(&cogo_scheduler); /* for co_stop */
    }
    store_relaxed(&executor->current, NULL);

    bool unseen = handle_finish_unseen(self);
    if (!unseen)
        cogo_handle_finish(self, result);
    owner_lock(&executor->queue_lock);
    executor_release_vacated(executor);
    executor->vacated = stack;
    if (unseen)
        record_release(&executor->caches.records, self);
    /* Release: pairs with the stopper's load, which tells it that we are done with the task. */
    atomic_store_explicit(&executor->finishes, load_relaxed(&executor->finishes) + 1,
                          memory_order_release);
    executor->chosen = pick(executor);
    owner_unlock(&executor->queue_lock);
    return executor;
}

/* After finish: the task to resume from here, or NULL for the scheduler. */
ALWAYS_INLINE co_task *take_successor(struct executor *executor)
{
    co_task *next = executor->chosen;
    if (!next || is_new(next) || needs_scheduler(executor, next))
        return NULL;
    executor->chosen = NULL;
    return next;
}

NOINLINE void cogo_abandon_stack(struct executor *executor)
{
    context unused;
    cogo_switch_carefully(executor, NULL, &unused, take_successor(executor));
    abort();
}

/* Ends the current task, and then runs new ones on its stack for as long as they come next. */
static struct context_exit finish_and_go_on(void *result)
{
    for (;;) {
        struct executor *executor = finish(result, false);
        co_task *next = executor->chosen;
        if (!next || !is_new(next) || !fits_vacated(executor, next) ||
            wants_placing(executor, next))
            return prepare_resume(executor, take_successor(executor));
        executor->chosen = NULL;
        prepare_private_start(executor, next, true);
        result = run_current(executor);
    }
}

static void *task_main(void *executor)
{
    arrive(executor);
    return run_current(executor);
}

void cogo_task_exit(void *result)
{
    cogo_abandon_stack(finish(result, sanitizer_active()));
}
