/* A task that stops running picks its successor and switches straight to it. It goes to the
 * scheduler only if there is none, if upkeep is due, or if the successor needs work that cannot be
 * done from a task's stack. Whoever runs next tidies up after it, in `arrive`.
 *
 * Each mispredicted return costs as much as the switch, so these paths are kept flat. */
#include "sched/switch.h"

#include "base/memory.h"
#include "base/sanitizer.h"
#include "base/sys.h"
#include "sched/handle.h"
#include "sched/placement.h"
#include "sched/run_queue.h"
#include "sched/thread_wait.h"
#include "sched/timers.h"
#include "sched/wait.h"

#include <stdlib.h>

enum { TIME_SLICE = 1000 * 1000 };

static struct context_exit task_main(void *value);

/* Inside the latch. NULL means the scheduler. */
ALWAYS_INLINE co_task *pick(struct worker *worker)
{
    count_up(&worker->ticks, 1);
    return unlikely(pace_is_due(&worker->switches)) ? NULL : run_queue_take(worker);
}

static bool is_new(const co_task *task)
{
    return load_relaxed(&task->state) == TASK_NEW;
}

static bool is_on_stack(const co_task *task)
{
    /* Acquire: pairs with the release in arrive. */
    return atomic_load_explicit(&task->on_stack, memory_order_acquire);
}

static bool wants_placing(struct worker *worker, const co_task *task)
{
    return is_new(task) && worker_may_be_crowded(worker) && !task->pins && !task->resident;
}

/* Two workers that each waited here for the other's task would never get off their own. */
ALWAYS_INLINE bool needs_scheduler(struct worker *worker, const co_task *task)
{
    return is_on_stack(task) || (task->kind == TASK_SHARED && worker->shared_occupant != task) ||
           wants_placing(worker, task);
}

ALWAYS_INLINE void make_current(struct worker *worker, co_task *task, enum task_state from)
{
    if (load_relaxed(&task->worker) != worker) {
        if (unlikely(task->resident))
            cogo_resident_remove(task);
        store_relaxed(&task->worker, worker);
    }
    task_move(task, from, TASK_RUNNING);
    store_relaxed(&task->on_stack, true);
    store_relaxed(&worker->current, task);
}

static NOINLINE void release_vacated(struct worker *worker)
{
    latch_enter(&worker->latch);
    stack_release(&worker->supplies.stacks, worker->vacated);
    latch_leave(&worker->latch);
    worker->vacated = 0;
}

/* The first thing after any switch. */
ALWAYS_INLINE void arrive(struct worker *worker)
{
    if (likely(worker->departed)) {
        chaos_point();
        /* Release: pairs with is_on_stack. */
        atomic_store_explicit(&worker->departed->on_stack, false, memory_order_release);
        return;
    }
    if (sanitizer_active() && worker->vacated_fiber) {
        sanitizer_free_fiber(worker->vacated_fiber);
        worker->vacated_fiber = NULL;
    }
    if (worker->vacated)
        release_vacated(worker);
}

/* Makes a NEW task current, and returns the top of its stack. */
static NOINLINE char *prepare_start(struct worker *worker, co_task *task)
{
    make_current(worker, task, TASK_NEW);
    task->fiber = sanitizer_new_fiber();
    if (task->kind == TASK_SHARED) {
        task->pins = 1;
        task->fixed = true;
        return shared_stack_top(worker);
    }
    latch_enter(&worker->latch);
    task->stack = stack_take(&worker->supplies.stacks, task->stack_class);
    latch_leave(&worker->latch);
    return stack_top(task->stack);
}

/* Makes a READY task, or for NULL the scheduler, current, and returns its context. */
ALWAYS_INLINE context prepare_resume(struct worker *worker, co_task *task)
{
    if (unlikely(!task)) {
        store_relaxed(&worker->current, NULL);
        return worker->scheduler;
    }
    make_current(worker, task, TASK_READY);
    return task->context;
}

/* Returns the worker on which the caller is resumed. */
ALWAYS_INLINE struct worker *transfer(struct worker *worker, context *save, co_task *next)
{
    if (next && unlikely(is_new(next))) {
        char *top = prepare_start(worker, next);
        sanitizer_switch_to(next->fiber);
        worker = cogo_context_start(save, top, worker, task_main);
    } else {
        context to = prepare_resume(worker, next);
        sanitizer_switch_to(next ? next->fiber : worker->scheduler_fiber);
        worker = cogo_context_switch(save, to, worker);
    }
    arrive(worker);
    return worker;
}

/* `self` is READY or WAITING, and `next` is what pick gave. */
ALWAYS_INLINE void switch_away(struct worker *worker, co_task *self, co_task *next)
{
    if (next == self) {
        task_move(self, TASK_READY, TASK_RUNNING);
        return;
    }
    if (next && unlikely(needs_scheduler(worker, next))) {
        worker->chosen = next;
        next = NULL;
    }
    int error = *worker->errno_location;
    struct exception_state exceptions = *worker->exceptions;
    worker->departed = self;
    worker = transfer(worker, &self->context, next);
    *worker->errno_location = error;
    *worker->exceptions = exceptions;
}

void cogo_switch_from_scheduler(struct worker *worker, co_task *task)
{
    for (unsigned attempts = 0; is_on_stack(task);)
        cogo_backoff(&attempts);
    if (wants_placing(worker, task) && cogo_place_elsewhere(worker, task))
        return;
    if (task->kind == TASK_SHARED && worker->shared_occupant != task &&
        !cogo_shared_stack_occupy(worker, task)) {
        /* It takes its turn again, until the occupant has ended or memory has come free. */
        latch_enter(&worker->latch);
        queue_push(worker, task);
        latch_leave(&worker->latch);
        sys(SYS_sched_yield);
        return;
    }
    worker->departed = NULL;
    transfer(worker, &worker->scheduler, task);
}

/* Ends the calling task, and returns the worker with the next task in `chosen` and the stack that
 * we are still on in `vacated`. */
ALWAYS_INLINE struct worker *finish(co_task *self, void *result)
{
    while (unlikely(self->attachments))
        self->attachments->kind->finish(self, self->attachments);
    struct worker *worker = current_worker();
    /* In a child of fork the task is the only thread, and has just ended. */
    if (unlikely(!worker))
        exit(EXIT_SUCCESS);
    if (unlikely(self->resident))
        cogo_resident_remove(self);
    if (unlikely(self->kind == TASK_SHARED)) {
        cogo_free(self->saved);
        worker->shared_occupant = NULL;
    } else {
        worker->vacated = self->stack;
    }
    worker->departed = NULL;
    if (sanitizer_active())
        worker->vacated_fiber = self->fiber;
    store_relaxed(&worker->current, NULL);

    bool unseen = handle_finish_unseen(self);
    if (!unseen)
        cogo_handle_finish(self, result);
    latch_enter(&worker->latch);
    if (unseen)
        record_release(&worker->supplies.records, self);
    /* Release: pairs with the stopper's load, which tells it that we are done with the task. */
    atomic_store_explicit(&worker->finishes, load_relaxed(&worker->finishes) + 1,
                          memory_order_release);
    worker->chosen = pick(worker);
    latch_leave(&worker->latch);
    return worker;
}

/* After finish: the task to resume from here, or NULL for the scheduler. */
ALWAYS_INLINE co_task *take_successor(struct worker *worker)
{
    co_task *next = worker->chosen;
    if (!next || is_new(next) || needs_scheduler(worker, next))
        return NULL;
    worker->chosen = NULL;
    return next;
}

static NOINLINE NORETURN void abandon_stack(struct worker *worker)
{
    context unused;
    transfer(worker, &unused, take_successor(worker));
    abort();
}

/* After finish: starts the next task on the stack that we are on, if it can use that. */
ALWAYS_INLINE bool pass_stack_on(struct worker *worker)
{
    co_task *next = worker->chosen;
    if (!next || !is_new(next) || !worker->vacated || next->kind != TASK_PRIVATE ||
        next->stack_class != stack_slab(worker->vacated)->size_class || wants_placing(worker, next))
        return false;
    latch_enter(&worker->latch);
    stack_unreserve(&worker->supplies.stacks, next->stack_class);
    latch_leave(&worker->latch);
    next->stack = worker->vacated;
    worker->vacated = 0;
    worker->chosen = NULL;
    make_current(worker, next, TASK_NEW);
    return true;
}

static struct context_exit task_main(void *value)
{
    struct worker *worker = value;
    arrive(worker);
    do {
        co_task *self = running_task(worker);
        cpu_set_float_modes(self->float_modes);
        *worker->errno_location = 0;
        *worker->exceptions = (struct exception_state){0};
        worker = finish(self, self->fn(self->value));
        if (sanitizer_active())
            abandon_stack(worker);
    } while (pass_stack_on(worker));
    return (struct context_exit){prepare_resume(worker, take_successor(worker)), worker};
}

void cogo_task_exit(void *result)
{
    abandon_stack(finish(running_task(current_worker()), result));
}

static NOINLINE void claim_own_wait(co_task *self, int outcome)
{
    if (wait_claim(self, outcome))
        cogo_wait_wake(self);
}

/* A spare may retire once no task is pinned to it, so there the count is kept exact. */
static NOINLINE void update_residence(struct worker *worker, co_task *self)
{
    if (self->pins)
        resident_add(self);
    else if (worker->spare)
        cogo_resident_remove(self);
}

int cogo_wait_park(co_task *self, int64_t deadline)
{
    if (unlikely(self->kind == TASK_THREAD))
        return cogo_thread_park(self, deadline);
    struct worker *worker = current_worker();
    /* Seq_cst: see wait_begin. */
    if (unlikely(atomic_load(&self->cancelled)) &&
        load_relaxed(&self->state) == TASK_WAITING_CANCELLABLE)
        claim_own_wait(self, -ECANCELED);
    else if (deadline != NEVER && !cogo_timer_arm(worker, self, deadline))
        claim_own_wait(self, -ENOMEM);

    latch_enter(&worker->latch);
    co_task *next = pick(worker);
    latch_leave(&worker->latch);
    if (unlikely((self->pins != 0) != self->resident))
        update_residence(worker, self);
    switch_away(worker, self, next);
    /* Acquire: pairs with the release in cogo_timers_fire. */
    if (atomic_load_explicit(&self->timer_worker, memory_order_acquire))
        cogo_timer_withdraw(self);
    return self->outcome;
}

void co_gosched(void)
{
    struct worker *worker = current_worker();
    if (unlikely(!worker)) {
        sys(SYS_sched_yield);
        return;
    }
    co_task *self = running_task(worker);
    task_move(self, TASK_RUNNING, TASK_READY);
    bool moved = unlikely(self->resident) && !self->pins && cogo_place_elsewhere(worker, self);
    latch_enter(&worker->latch);
    if (likely(!moved))
        queue_push(worker, self);
    co_task *next = pick(worker);
    latch_leave(&worker->latch);
    switch_away(worker, self, next);
}

void cogo_budget_spent(struct worker *worker)
{
    int64_t now = worker->now = clock_now();
    pace_restart(&worker->calls, now);
    uint64_t tick = load_relaxed(&worker->ticks);
    if (worker->slice_tick != tick) {
        worker->slice_tick = tick;
        worker->slice_began = now;
    }
    if (now - worker->slice_began < TIME_SLICE || running_task(worker)->thread_locks)
        return;
    store_relaxed(&worker->switches.left, 0);
    co_gosched();
}
