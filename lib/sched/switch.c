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

static struct context_exit task_main(void *worker);

/* Under the queue lock. NULL means the scheduler. */
ALWAYS_INLINE co_task *pick(struct worker *worker)
{
    count_up(&worker->ticks, 1);
    return unlikely(budget_tick(&worker->switches)) ? NULL : run_queue_take(worker);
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
ALWAYS_INLINE bool wants_placing(struct worker *worker, const co_task *task)
{
    return is_new(task) && worker_may_be_crowded(worker) && !task->pins &&
           load_relaxed(&task->worker) != worker;
}

/* Two workers that each waited here for the other's task would never get off their own. */
ALWAYS_INLINE bool needs_scheduler(struct worker *worker, const co_task *task)
{
    bool is_ordinary = task->kind == TASK_PRIVATE && !task->borrows_guard;
    return is_on_stack(task) ||
           (!is_ordinary && (worker->shared_occupant != task || task->borrows_guard)) ||
           wants_placing(worker, task);
}

ALWAYS_INLINE void make_current(struct worker *worker, co_task *task, enum task_state from)
{
    if (load_relaxed(&task->worker) != worker) {
        if (unlikely(task->resident))
            cogo_resident_remove(task);
        store_relaxed(&task->worker, worker);
    }
    identity_prepare_for(worker, task);
    task_move(task, from, TASK_RUNNING);
    store_relaxed(&task->on_stack, true);
    store_relaxed(&worker->current, task);
}

/* The first thing in a new task, and under a sanitizer after any switch. */
ALWAYS_INLINE void arrive(struct worker *worker)
{
    if (worker->departed) {
        chaos_point();
        /* Release: pairs with is_on_stack. */
        atomic_store_explicit(&worker->departed->on_stack, false, memory_order_release);
        worker->departed = NULL;
    }
}

ALWAYS_INLINE bool fits_vacated(const struct worker *worker, const co_task *task)
{
    return worker->vacated && task->kind == TASK_PRIVATE &&
           task->stack_class == stack_slab(worker->vacated)->size_class;
}

/* Makes a NEW task current, and gives it a stack. */
ALWAYS_INLINE void prepare_start(struct worker *worker, co_task *task)
{
    if (unlikely(task->kind == TASK_SHARED)) {
        identity_share_home(worker, task);
        make_current(worker, task, TASK_NEW);
        task->pins = 1;
        task->fixed = true;
        return;
    }
    make_current(worker, task, TASK_NEW);
    owner_lock(&worker->queue_lock);
    if (fits_vacated(worker, task)) {
        stack_unreserve(&worker->caches.stacks, task->stack_class);
        task->stack = worker->vacated;
        worker->vacated = 0;
    } else {
        task->stack = stack_take(&worker->caches.stacks, task->stack_class);
    }
    owner_unlock(&worker->queue_lock);
    if (unlikely(stack_borrows_guard(task->stack))) {
        task->borrows_guard = true;
        cogo_guard_hold(&worker->guards, task->stack);
    }
}

static NOINLINE int start(struct worker *worker, co_task *self, context *save, co_task *task)
{
    prepare_start(worker, task);
    char *top = task->kind == TASK_SHARED ? shared_stack_top(worker) : stack_top(task->stack);
    worker->departed = self;
    return cogo_context_start(save, top, worker, task_main);
}

/* Makes a READY task, or for NULL the scheduler, current. A task is resumed with its outcome. */
ALWAYS_INLINE struct context_exit prepare_resume(struct worker *worker, co_task *task)
{
    if (unlikely(!task)) {
        identity_leave_task(worker);
        store_relaxed(&worker->current, NULL);
        return (struct context_exit){worker->scheduler, 0};
    }
    make_current(worker, task, TASK_READY);
    *worker->errno_location = task->error;
    return (struct context_exit){task->context, task->outcome};
}

static void sanitized_task_main(void *worker);

/* Only from the scheduler, so that a new task takes over no other task's history. */
static void start_sanitized(struct worker *worker, co_task *task)
{
    prepare_start(worker, task);
    struct log_buffer name = {0};
    cogo_log_add_task(&name, task);
    task->fiber =
        task->kind == TASK_SHARED
            ? cogo_fiber_open(shared_stack_bottom(worker), shared_stack_top(worker), name.text)
            : cogo_fiber_open(stack_bottom(task->stack), stack_top(task->stack), name.text);
    cogo_fiber_start(&worker->scheduler, task->fiber, sanitized_task_main, worker);
}

/* The switch under a sanitizer, which has to see the store that frees `self` for others. */
static COLD void switch_sanitized(struct worker *worker, co_task *self, context *save,
                                  co_task *next)
{
    if (worker->guest)
        happens_before(worker); /* for cogo_guest_run */
    worker->departed = self;
    if (self)
        self->fiber = cogo_fiber_current();
    if (next && is_new(next) && self) {
        worker->chosen = next;
        next = NULL;
    }
    if (next && is_new(next)) {
        start_sanitized(worker, next);
    } else {
        struct context_exit exit = prepare_resume(worker, next);
        cogo_fiber_switch(save, next ? next->fiber : worker->scheduler_fiber, exit.to, exit.value);
    }
    worker = current_worker();
    if (worker->ended)
        cogo_fiber_close(worker->ended);
    worker->ended = NULL;
    if (self)
        happens_after(resumption_token(self));
}

/* For the scheduler, for a task that has ended (`self` is NULL for both), and for a task that has
 * C++ exceptions, a signal mask, an observer or a sanitizer to look after. No exceptions are on
 * record during a switch. */
static NOINLINE int switch_carefully(struct worker *worker, co_task *self, context *save,
                                     co_task *next)
{
    if (self && worker->observer)
        worker->observer->suspending(worker, self);
    struct exception_state exceptions = *worker->exceptions;
    *worker->exceptions = (struct exception_state){0};
    struct suspended_signals signals;
    bool has_mask = worker->signals.task_has_mask;
    if (has_mask)
        cogo_signals_suspend(worker, &signals, next);
    if (sanitizer_active()) {
        switch_sanitized(worker, self, save, next);
    } else if (next && is_new(next)) {
        start(worker, self, save, next);
    } else {
        struct context_exit exit = prepare_resume(worker, next);
        cogo_context_switch(save, exit.to, exit.value, self ? &self->on_stack : &worker->scratch);
    }
    worker = current_worker();
    arrive(worker);
    *worker->exceptions = exceptions;
    if (has_mask)
        cogo_signals_resume(worker, &signals);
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
    cogo_own_thread_wait(self);
    return go_on(self);
}

/* `self` is READY or WAITING, and `next` is what pick gave. Returns the outcome of self's wait. */
ALWAYS_INLINE int switch_away(struct worker *worker, co_task *self, co_task *next)
{
    if (next == self)
        return go_on(self);
    if (!next && unlikely(worker->waits_in_place))
        return wait_in_place(self);
    if (next && unlikely(needs_scheduler(worker, next))) {
        worker->chosen = next;
        next = NULL;
    }
    self->error = *worker->errno_location;
    cpu_probe_stack();
    const struct exception_state *exceptions = worker->exceptions;
    if (unlikely(exceptions->words[0] | exceptions->words[1] | (uintptr_t)worker->observer |
                 worker->signals.task_has_mask) ||
        sanitizer_active())
        return switch_carefully(worker, self, &self->context, next);
    if (next && is_new(next))
        return start(worker, self, &self->context, next);
    struct context_exit exit = prepare_resume(worker, next);
    return cogo_context_switch(&self->context, exit.to, exit.value, &self->on_stack);
}

/* For a task that holds no private stack. Returns false if memory is short. */
static bool provide_stack(struct worker *worker, co_task *task)
{
    if (task->kind == TASK_SHARED)
        return worker->shared_occupant == task || cogo_shared_stack_occupy(worker, task);
    owner_lock(&worker->queue_lock);
    bool reserved = stack_reserve(&worker->caches.stacks, task->stack_class);
    owner_unlock(&worker->queue_lock);
    return reserved;
}

void cogo_switch_from_scheduler(struct worker *worker, co_task *task)
{
    for (unsigned attempts = 0; is_on_stack(task);)
        cogo_backoff(&attempts);
    if (wants_placing(worker, task) && cogo_place_elsewhere(worker, task))
        return;
    if (task->kind != TASK_PRIVATE && !provide_stack(worker, task)) {
        /* It takes its turn again, until the occupant has ended or memory has come free. */
        owner_lock(&worker->queue_lock);
        queue_push(worker, task);
        owner_unlock(&worker->queue_lock);
        sys(SYS_sched_yield);
        return;
    }
    observer_begin_turn(worker, task);
    if (task->kind == TASK_STACKLESS)
        cogo_stackless_revive(task);
    if (unlikely(task->borrows_guard) && !is_new(task))
        cogo_guard_hold(&worker->guards, task_innermost_stack(task));
    switch_carefully(worker, NULL, &worker->scheduler, task);
    if (unlikely(worker->guards.latest))
        cogo_guard_holder_release(&worker->guards);
}

/* A task with a signal mask of its own holds its identity too. */
static NOINLINE void let_go_of_thread(struct worker *worker, co_task *self)
{
    if (worker->signals.task_has_mask)
        cogo_signals_discard(worker, self);
    if (self->identity)
        cogo_identity_task_ends(worker, self);
}

/* Ends the calling task, and returns the worker with the next task in `chosen` and the stack that
 * we are still on in `vacated`. */
ALWAYS_INLINE struct worker *finish(void *result, bool sanitized)
{
    struct worker *worker;
    co_task *self;
    for (;; self->attachments->kind->finish(self, self->attachments)) {
        worker = current_worker();
        /* In a child of fork the task is the only thread, and has just ended. */
        if (unlikely(!worker))
            exit(EXIT_SUCCESS);
        self = running_task(worker);
        if (likely(!self->attachments))
            break;
    }
    if (unlikely(self->identity))
        let_go_of_thread(worker, self);
    if (unlikely(worker->observer))
        worker->observer->ending(worker, self);
    if (unlikely(self->resident))
        cogo_resident_remove(self);
    stack_id stack = self->kind == TASK_SHARED ? 0 : self->stack;
    if (unlikely(!stack)) {
        shared_stack_free_copy(worker, self);
        worker->shared_occupant = NULL;
    }
    if (sanitized) {
        self->value = result; /* where a leak check finds it */
        worker->ended = cogo_fiber_end();
        happens_before(progress_token(self));
        happens_before(&cogo_scheduler); /* for co_stop */
    }
    store_relaxed(&worker->current, NULL);

    bool unseen = handle_finish_unseen(self);
    if (!unseen)
        cogo_handle_finish(self, result);
    owner_lock(&worker->queue_lock);
    worker_release_vacated(worker);
    worker->vacated = stack;
    if (unseen)
        record_release(&worker->caches.records, self);
    /* Release: pairs with the stopper's load, which tells it that we are done with the task. */
    atomic_store_explicit(&worker->finishes, load_relaxed(&worker->finishes) + 1,
                          memory_order_release);
    worker->chosen = pick(worker);
    owner_unlock(&worker->queue_lock);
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
    switch_carefully(worker, NULL, &unused, take_successor(worker));
    abort();
}

ALWAYS_INLINE void *run_current(struct worker *worker)
{
    co_task *self = running_task(worker);
    cpu_load_float_modes(&self->float_modes);
    *worker->errno_location = 0;
    if (unlikely(self->wrapped)) {
        struct task_wrapper *wrapper = self->value;
        return wrapper->run(wrapper);
    }
    return self->fn(self->value);
}

/* Ends the current task, and then runs new ones on its stack for as long as they come next. */
static NOINLINE struct context_exit finish_and_go_on(void *result)
{
    for (;;) {
        struct worker *worker = finish(result, false);
        co_task *next = worker->chosen;
        if (!next || !is_new(next) || !fits_vacated(worker, next) || wants_placing(worker, next))
            return prepare_resume(worker, take_successor(worker));
        worker->chosen = NULL;
        prepare_start(worker, next);
        result = run_current(worker);
    }
}

static struct context_exit task_main(void *worker)
{
    arrive(worker);
    return finish_and_go_on(run_current(worker));
}

void cogo_task_exit(void *result)
{
    abandon_stack(finish(result, sanitizer_active()));
}

static void sanitized_task_main(void *worker)
{
    happens_after(resumption_token(running_task(worker)));
    cogo_task_exit(run_current(worker));
}

static NOINLINE void claim_own_wait(co_task *self, int outcome)
{
    if (wait_claim(self, outcome))
        cogo_wait_wake(self);
}

ALWAYS_INLINE int park(struct worker *worker, co_task *self)
{
    owner_lock(&worker->queue_lock);
    co_task *next = pick(worker);
    owner_unlock(&worker->queue_lock);
    return switch_away(worker, self, next);
}

/* A spare may retire once no task is pinned to it, so there the count of residents is exact. */
ALWAYS_INLINE void do_chores(struct worker *worker, co_task *self)
{
    if (cancellation_is_pending(self)) {
        happens_after(cancellation_token(self));
        claim_own_wait(self, -ECANCELED);
    }
    if (self->pins && !self->resident)
        resident_add(self);
    else if (!self->pins && self->resident && worker_may_retire(worker))
        cogo_resident_remove(self);
}

static NOINLINE int park_with_chores(struct worker *worker, co_task *self)
{
    do_chores(worker, self);
    return park(worker, self);
}

static NOINLINE int park_until(co_task *self, int64_t deadline)
{
    if (!cogo_timer_arm(current_worker(), self, deadline))
        claim_own_wait(self, -ENOMEM);
    park_with_chores(current_worker(), self);
    cogo_timer_withdraw(self);
    return self->outcome;
}

int cogo_wait_park(co_task *self, int64_t deadline)
{
    if (unlikely(self->kind == TASK_THREAD))
        return cogo_thread_park(self, deadline);
    if (deadline != NEVER)
        return park_until(self, deadline);
    struct worker *worker = current_worker();
    if (unlikely(cancellation_is_pending(self) || (self->pins != 0) != self->resident))
        return park_with_chores(worker, self);
    return park(worker, self);
}

/* The stack goes to the worker as an ended task's does, so another may run the task at once. */
void cogo_stackless_park(co_task *self, int64_t deadline, wait_conclusion *conclude)
{
    struct worker *worker = current_worker();
    if (deadline != NEVER && !cogo_timer_arm(worker, self, deadline))
        claim_own_wait(self, -ENOMEM);
    do_chores(worker, self);
    if (unlikely(worker->observer))
        worker->observer->suspending(worker, self);
    if (sanitizer_active()) {
        worker->ended = cogo_fiber_end();
        happens_before(resumption_token(self));
    }
    identity_leave_task(worker);
    store_relaxed(&worker->current, NULL);
    owner_lock(&worker->queue_lock);
    worker_release_vacated(worker);
    worker->vacated = self->stack;
    self->conclude = conclude;
    /* Release: pairs with is_on_stack. */
    atomic_store_explicit(&self->on_stack, false, memory_order_release);
    worker->chosen = pick(worker);
    owner_unlock(&worker->queue_lock);
    abandon_stack(worker);
}

static NOINLINE void yield_with_chores(struct worker *worker, co_task *self)
{
    if (task_is_ranked(self) && !worker->guest) {
        cogo_priority_push(worker, self);
    } else if (!self->resident || self->pins || !cogo_place_elsewhere(worker, self)) {
        owner_lock(&worker->queue_lock);
        queue_push(worker, self);
        owner_unlock(&worker->queue_lock);
    }
    park(worker, self);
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
    if (unlikely(self->rank || (self->resident && !self->pins))) {
        yield_with_chores(worker, self);
        return;
    }
    owner_lock(&worker->queue_lock);
    queue_push(worker, self);
    co_task *next = pick(worker);
    owner_unlock(&worker->queue_lock);
    switch_away(worker, self, next);
}

bool cogo_slice_is_spent(struct worker *worker)
{
    int64_t now = worker->now = clock_now();
    budget_refill(&worker->calls, now);
    uint64_t tick = load_relaxed(&worker->ticks);
    if (worker->slice_tick != tick) {
        worker->slice_tick = tick;
        worker->slice_began = now;
    }
    const co_task *self = running_task(worker);
    int64_t lasted = now - worker->slice_began;
    if (lasted < SHORT_SLICE || self->thread_locks)
        return false;
    return lasted >= TIME_SLICE || (unlikely(load_relaxed(&cogo_priorities_in_use)) &&
                                    !worker->guest && cogo_priority_is_outranked(worker, self));
}

void cogo_budget_spent(struct worker *worker)
{
    if (worker->guest) {
        store_relaxed(&worker->calls.left, INT32_MAX);
        return;
    }
    if (cogo_driver) {
        store_relaxed(&worker->calls.left, 0);
        if (!running_task(worker)->thread_locks && cogo_driver->preempts())
            co_gosched();
        return;
    }
    if (!cogo_slice_is_spent(worker))
        return;
    store_relaxed(&worker->switches.left, 0);
    co_gosched();
}
