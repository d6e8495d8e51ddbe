/* A task that stops running picks its successor and switches straight to it. It goes to the
 * scheduler only if there is none, if maintenance is due, or if the successor needs work that
 * cannot be done from a task's stack.
 *
 * Each mispredicted return costs as much as the switch, and each frame is memory that a parked
 * shared-stack task holds. So the task that leaves does all the work, for its successor too, and
 * the switch is its tail call. Only switch_carefully and switch_sanitized have anything to do
 * afterwards. */
#include "sched/switch.h"

#include "base/fiber.h"
#include "base/sys.h"
#include "sched/handle.h"
#include "sched/observer.h"
#include "sched/own_signals.h"
#include "sched/own_thread.h"
#include "sched/placement.h"
#include "sched/priority.h"
#include "sched/run_queue.h"
#include "sched/signal_mask.h"
#include "sched/stackless.h"
#include "sched/task_identity.h"
#include "sched/thread_wait.h"
#include "sched/timers.h"
#include "sched/wait.h"

#include <stdlib.h>

#define TIME_SLICE MILLISECOND
/* What a task gets while one of a higher class may be waiting. */
#define SHORT_SLICE (100 * MICROSECOND)

static void *task_main(void *executor);
static struct context_exit finish_and_go_on(void *result);

/* Under the queue lock. NULL means the scheduler. */
ALWAYS_INLINE co_task *pick(struct executor *executor)
{
    count_up(&executor->ticks, 1);
    return unlikely(budget_tick(&executor->switches)) ? NULL : run_queue_take(worker_of(executor));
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

/* A task that was placed here stays. One that was placed elsewhere has been taken from there. */
ALWAYS_INLINE bool wants_placing(struct executor *executor, const co_task *task)
{
    return is_new(task) && worker_may_be_crowded(executor) && !task->pins &&
           load_relaxed(&task->executor) != executor;
}

/* Two workers that each waited here for the other's task would never get off their own. */
ALWAYS_INLINE bool needs_scheduler(struct executor *executor, const co_task *task)
{
    bool is_ordinary = task->kind == TASK_PRIVATE && !task->borrows_guard;
    return is_on_stack(task) ||
           (!is_ordinary && (executor->shared_occupant != task || task->borrows_guard)) ||
           wants_placing(executor, task);
}

ALWAYS_INLINE void make_current(struct executor *executor, co_task *task, enum task_state from)
{
    if (load_relaxed(&task->executor) != executor) {
        if (unlikely(task->resident))
            cogo_resident_remove(task);
        store_relaxed(&task->executor, executor);
    }
    identity_prepare_for(executor, task);
    task_move(task, from, TASK_RUNNING);
    store_relaxed(&task->on_stack, true);
    store_relaxed(&executor->current, task);
}

/* The first thing in a new task, and under a sanitizer after any switch. */
ALWAYS_INLINE void arrive(struct executor *executor)
{
    if (executor->departed) {
        chaos_point();
        /* Release: pairs with is_on_stack. */
        atomic_store_explicit(&executor->departed->on_stack, false, memory_order_release);
        executor->departed = NULL;
    }
}

ALWAYS_INLINE bool fits_vacated(const struct executor *executor, const co_task *task)
{
    return executor->vacated && task->kind == TASK_PRIVATE &&
           task->stack_class == stack_slab(executor->vacated)->size_class;
}

/* Makes a NEW task current, and gives it a stack. */
ALWAYS_INLINE void prepare_start(struct executor *executor, co_task *task)
{
    if (unlikely(task->kind == TASK_SHARED)) {
        identity_share_home(executor, task);
        make_current(executor, task, TASK_NEW);
        task->pins = 1;
        task->fixed = true;
        return;
    }
    make_current(executor, task, TASK_NEW);
    owner_lock(&executor->queue_lock);
    if (fits_vacated(executor, task)) {
        stack_unreserve(&executor->caches.stacks, task->stack_class);
        task->stack = executor->vacated;
        executor->vacated = 0;
    } else {
        task->stack = stack_take(&executor->caches.stacks, task->stack_class);
    }
    owner_unlock(&executor->queue_lock);
    if (unlikely(stack_borrows_guard(task->stack))) {
        task->borrows_guard = true;
        cogo_guard_hold(&executor->guards, task->stack);
    }
}

static NOINLINE int start(struct executor *executor, co_task *self, context *save, co_task *task)
{
    prepare_start(executor, task);
    char *top = task->kind == TASK_SHARED ? shared_stack_top(executor) : stack_top(task->stack);
    executor->departed = self;
    return cogo_context_start(save, top, executor, task_main, finish_and_go_on);
}

/* Makes a READY task, or for NULL the scheduler, current. A task is resumed with its outcome. */
ALWAYS_INLINE struct context_exit prepare_resume(struct executor *executor, co_task *task)
{
    if (unlikely(!task)) {
        identity_leave_task(executor);
        store_relaxed(&executor->current, NULL);
        return (struct context_exit){executor->scheduler, 0};
    }
    make_current(executor, task, TASK_READY);
    *executor->errno_location = task->error;
    return (struct context_exit){task->context, task->outcome};
}

static void sanitized_task_main(void *executor);

/* Only from the scheduler, so that a new task takes over no other task's history. */
static void start_sanitized(struct executor *executor, co_task *task)
{
    prepare_start(executor, task);
    struct log_buffer name = {0};
    cogo_log_add_task(&name, task);
    task->fiber =
        task->kind == TASK_SHARED
            ? cogo_fiber_open(shared_stack_bottom(executor), shared_stack_top(executor), name.text)
            : cogo_fiber_open(stack_bottom(task->stack), stack_top(task->stack), name.text);
    cogo_fiber_start(&executor->scheduler, task->fiber, sanitized_task_main, executor);
}

/* The switch under a sanitizer, which has to see the store that frees `self` for others. */
static COLD void switch_sanitized(struct executor *executor, co_task *self, context *save,
                                  co_task *next)
{
    if (executor->local)
        happens_before(executor); /* for cogo_executor_run */
    executor->departed = self;
    if (self)
        self->fiber = cogo_fiber_current();
    if (next && is_new(next) && self) {
        executor->chosen = next;
        next = NULL;
    }
    if (next && is_new(next)) {
        start_sanitized(executor, next);
    } else {
        struct context_exit exit = prepare_resume(executor, next);
        cogo_fiber_switch(save, next ? next->fiber : executor->scheduler_fiber, exit.to,
                          exit.value);
    }
    executor = current_executor();
    if (executor->ended)
        cogo_fiber_close(executor->ended);
    executor->ended = NULL;
    if (self)
        happens_after(resumption_token(self));
}

/* For the scheduler, for a task that has ended (`self` is NULL for both), and for a task that has
 * C++ exceptions, a signal mask, an observer or a sanitizer to look after. No exceptions are on
 * record during a switch. */
static NOINLINE int switch_carefully(struct executor *executor, co_task *self, context *save,
                                     co_task *next)
{
    if (self && executor->observer)
        executor->observer->suspending(executor, self);
    struct exception_state exceptions = *executor->exceptions;
    *executor->exceptions = (struct exception_state){0};
    struct suspended_signals signals;
    bool has_mask = executor->signals.task_has_mask;
    if (has_mask)
        cogo_signals_suspend(executor, &signals, next);
    if (sanitizer_active()) {
        switch_sanitized(executor, self, save, next);
    } else if (next && is_new(next)) {
        start(executor, self, save, next);
    } else {
        struct context_exit exit = prepare_resume(executor, next);
        cogo_context_switch(save, exit.to, exit.value, self ? &self->on_stack : &executor->scratch);
    }
    executor = current_executor();
    arrive(executor);
    *executor->exceptions = exceptions;
    if (has_mask)
        cogo_signals_resume(executor, &signals);
    return self ? self->outcome : 0;
}

static COLD int go_on_sanitized(const co_task *self)
{
    happens_after(resumption_token(self));
    return self->outcome;
}

ALWAYS_INLINE int go_on(co_task *self)
{
    task_move(self, TASK_READY, TASK_RUNNING);
    return sanitizer_active() ? go_on_sanitized(self) : self->outcome;
}

static COLD int wait_in_place(co_task *self)
{
    struct executor *executor = current_executor();
    struct own_signals *own = executor->signals.own;
    if (own)
        cogo_own_signals_suspend(executor, own, NULL);
    cogo_own_thread_wait(self);
    int outcome = go_on(self);
    if (own)
        cogo_own_signals_resume(executor, own);
    return outcome;
}

/* `self` is READY or WAITING, and `next` is what pick gave. Returns the outcome of self's wait. */
ALWAYS_INLINE int switch_away(struct executor *executor, co_task *self, co_task *next)
{
    if (next == self)
        return go_on(self);
    if (!next && unlikely(executor->waits_in_place))
        return wait_in_place(self);
    if (next && unlikely(needs_scheduler(executor, next))) {
        executor->chosen = next;
        next = NULL;
    }
    self->error = *executor->errno_location;
    cpu_probe_stack();
    const struct exception_state *exceptions = executor->exceptions;
    if (unlikely(exceptions->words[0] | exceptions->words[1] | (uintptr_t)executor->observer |
                 executor->signals.task_has_mask) ||
        sanitizer_active())
        return switch_carefully(executor, self, &self->context, next);
    if (next && is_new(next))
        return start(executor, self, &self->context, next);
    struct context_exit exit = prepare_resume(executor, next);
    return cogo_context_switch(&self->context, exit.to, exit.value, &self->on_stack);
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
    if (wants_placing(executor, task) && cogo_place_elsewhere(worker_of(executor), task))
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
    switch_carefully(executor, NULL, &executor->scheduler, task);
    if (unlikely(executor->guards.latest))
        cogo_guard_holder_release(&executor->guards);
}

/* A task with a signal mask of its own holds its identity too. */
static NOINLINE void let_go_of_thread(struct executor *executor, co_task *self)
{
    if (executor->signals.task_has_mask)
        cogo_signals_discard(executor, self);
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

static NOINLINE NORETURN void abandon_stack(struct executor *executor)
{
    context unused;
    switch_carefully(executor, NULL, &unused, take_successor(executor));
    abort();
}

ALWAYS_INLINE void *run_current(struct executor *executor)
{
    co_task *self = running_task(executor);
    cpu_load_float_modes(&self->float_modes);
    *executor->errno_location = 0;
    if (unlikely(self->wrapped)) {
        struct task_wrapper *wrapper = self->value;
        return wrapper->run(wrapper);
    }
    return self->fn(self->value);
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
        prepare_start(executor, next);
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
    abandon_stack(finish(result, sanitizer_active()));
}

static void sanitized_task_main(void *executor)
{
    happens_after(resumption_token(running_task(executor)));
    cogo_task_exit(run_current(executor));
}

static NOINLINE void claim_own_wait(co_task *self, int outcome)
{
    if (wait_claim(self, outcome))
        cogo_wait_wake(self);
}

ALWAYS_INLINE int park(struct executor *executor, co_task *self)
{
    owner_lock(&executor->queue_lock);
    co_task *next = pick(executor);
    owner_unlock(&executor->queue_lock);
    return switch_away(executor, self, next);
}

/* A spare may retire once no task is pinned to it, so there the count of residents is exact. */
ALWAYS_INLINE void do_chores(struct executor *executor, co_task *self)
{
    if (cancellation_is_pending(self)) {
        happens_after(cancellation_token(self));
        claim_own_wait(self, -ECANCELED);
    }
    if (self->pins && !self->resident)
        resident_add(self);
    else if (!self->pins && self->resident && !executor->local &&
             worker_may_retire(worker_of(executor)))
        cogo_resident_remove(self);
}

static NOINLINE int park_with_chores(struct executor *executor, co_task *self)
{
    do_chores(executor, self);
    return park(executor, self);
}

static NOINLINE int park_until(co_task *self, int64_t deadline)
{
    if (!cogo_timer_arm(current_executor(), self, deadline))
        claim_own_wait(self, -ENOMEM);
    park_with_chores(current_executor(), self);
    cogo_timer_withdraw(self);
    return self->outcome;
}

int cogo_wait_park(co_task *self, int64_t deadline)
{
    if (unlikely(self->kind == TASK_THREAD))
        return cogo_thread_park(self, deadline);
    if (deadline != NEVER)
        return park_until(self, deadline);
    struct executor *executor = current_executor();
    if (unlikely(cancellation_is_pending(self) || (self->pins != 0) != self->resident))
        return park_with_chores(executor, self);
    return park(executor, self);
}

/* The stack goes to the worker as an ended task's does, so another may run the task at once. */
void cogo_stackless_park(co_task *self, int64_t deadline, wait_conclusion *conclude)
{
    struct executor *executor = current_executor();
    if (deadline != NEVER && !cogo_timer_arm(executor, self, deadline))
        claim_own_wait(self, -ENOMEM);
    do_chores(executor, self);
    if (unlikely(executor->observer))
        executor->observer->suspending(executor, self);
    if (sanitizer_active()) {
        executor->ended = cogo_fiber_end();
        happens_before(resumption_token(self));
    }
    identity_leave_task(executor);
    store_relaxed(&executor->current, NULL);
    owner_lock(&executor->queue_lock);
    executor_release_vacated(executor);
    executor->vacated = self->stack;
    self->conclude = conclude;
    /* Release: pairs with is_on_stack. */
    atomic_store_explicit(&self->on_stack, false, memory_order_release);
    executor->chosen = pick(executor);
    owner_unlock(&executor->queue_lock);
    abandon_stack(executor);
}

static NOINLINE void yield_with_chores(struct executor *executor, co_task *self)
{
    if (task_is_ranked(self) && !executor->local) {
        cogo_priority_push(worker_of(executor), self);
    } else if (!self->resident || self->pins || !cogo_place_elsewhere(worker_of(executor), self)) {
        owner_lock(&executor->queue_lock);
        queue_push(executor, self);
        owner_unlock(&executor->queue_lock);
    }
    park(executor, self);
}

void co_gosched(void)
{
    struct executor *executor = current_executor();
    if (unlikely(!executor)) {
        sys(SYS_sched_yield);
        return;
    }
    co_task *self = running_task(executor);
    task_move(self, TASK_RUNNING, TASK_READY);
    if (unlikely(self->rank || (self->resident && !self->pins))) {
        yield_with_chores(executor, self);
        return;
    }
    owner_lock(&executor->queue_lock);
    queue_push(executor, self);
    co_task *next = pick(executor);
    owner_unlock(&executor->queue_lock);
    switch_away(executor, self, next);
}

bool cogo_slice_is_spent(struct executor *executor)
{
    int64_t now = executor->now = clock_now();
    budget_refill(&executor->calls, now);
    uint64_t tick = load_relaxed(&executor->ticks);
    if (executor->slice_tick != tick) {
        executor->slice_tick = tick;
        executor->slice_began = now;
    }
    const co_task *self = running_task(executor);
    int64_t lasted = now - executor->slice_began;
    if (lasted < SHORT_SLICE || self->thread_locks)
        return false;
    return lasted >= TIME_SLICE ||
           (unlikely(load_relaxed(&cogo_priorities_in_use)) && !executor->local &&
            cogo_priority_is_outranked(worker_of(executor), self));
}

void cogo_budget_spent(struct executor *executor)
{
    if (executor->local) {
        store_relaxed(&executor->calls.left, INT32_MAX);
        return;
    }
    if (cogo_driver) {
        store_relaxed(&executor->calls.left, 0);
        if (!running_task(executor)->thread_locks && cogo_driver->preempts())
            co_gosched();
        return;
    }
    if (!cogo_slice_is_spent(executor))
        return;
    store_relaxed(&executor->switches.left, 0);
    co_gosched();
}
