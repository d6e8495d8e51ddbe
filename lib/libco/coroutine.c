#include "libco/coroutine.h"

#include "sched/operations.h"

#include <cogo/hooks.h>

enum { DEFAULT_STACK = 128 << 10, LARGEST_STACK = 8 << 20 };

struct stShareStack_t {
    stShareStack_t *older;
    unsigned count, next;
    struct local_stack stacks[];
};

/* libco has no call that frees one, so leak checkers are to find them all reachable. */
static _Atomic(stShareStack_t *) newest_share;

stShareStack_t *co_alloc_sharestack(int count, int size)
{
    if (count < 1 || size < 1)
        return NULL;
    stShareStack_t *share = cogo_alloc(sizeof *share + (size_t)count * sizeof share->stacks[0]);
    char *guard = share ? cogo_local_stacks_map(count, (size_t)size) : NULL;
    if (!guard) {
        cogo_free(share);
        return NULL;
    }
    share->count = (unsigned)count;
    share->next = 0;
    share->older = atomic_exchange_explicit(&newest_share, share, memory_order_relaxed);
    size_t stride = shared_stack_stride((size_t)size);
    for (int i = 0; i < count; i++, guard += stride)
        share->stacks[i] = (struct local_stack){guard + STACK_GUARD, guard + stride, NULL};
    return share;
}

static void part_from_task(co_task *task, struct attachment *attachment)
{
    container_of(attachment, stCoRoutine_t, attachment)->hooked = !task->hooks_off;
    cogo_task_detach(task, attachment);
}

static const struct attachment_kind coroutine_kind = {.finish = part_from_task};

static int make_task(stCoRoutine_t *co)
{
    int error = cogo_libco_open();
    if (error)
        return error;
    co_attr attr = {.stack_size = co->stack_size, .shared_stack = co->shared != NULL};
    co->local = cogo_libco_loop.local;
    co->epoch = cogo_fork_epoch;
    co->task = cogo_executor_create(
        co->local, &(struct spawn_request){
                       .attr = &attr, .fn = co->routine, .arg = co->arg, .site = co->site});
    if (!co->task)
        return -ENOMEM;
    task_set_hooks(co->task, co->hooked);
    co->attachment.kind = &coroutine_kind;
    cogo_task_attach(co->task, &co->attachment);
    return 0;
}

static void *do_nothing(void *arg)
{
    return arg;
}

int co_create(stCoRoutine_t **created, const stCoRoutineAttr_t *attr, pfn_co_routine_t routine,
              void *arg)
{
    if (!created)
        return -EINVAL;
    *created = NULL;
    stCoRoutine_t *co = cogo_alloc(sizeof *co);
    if (!co)
        return -ENOMEM;
    int size = attr && attr->stack_size > 0 ? attr->stack_size : DEFAULT_STACK;
    stShareStack_t *share = attr ? attr->share_stack : NULL;
    *co = (stCoRoutine_t){.routine = routine ? routine : do_nothing,
                          .arg = arg,
                          .site = __builtin_return_address(0),
                          .stack_size = (size_t)earlier(size, LARGEST_STACK),
                          .shared = share ? &share->stacks[share->next] : NULL};
    int error = make_task(co);
    if (error) {
        cogo_free(co);
        return error;
    }
    if (share && ++share->next == share->count)
        share->next = 0;
    *created = co;
    return 0;
}

int cogo_libco_park(co_task *self, int64_t deadline)
{
    stCoRoutine_t *co = current_coroutine();
    if (co)
        co->resumable = true;
    int outcome = cogo_wait_park(self, deadline);
    if (co)
        co->resumable = false;
    return outcome;
}

static void suspend(co_task *self)
{
    hook_pin(self);
    wait_begin(self, WAIT_RESUME, NULL, false);
    cogo_libco_park(self, NEVER);
    hook_unpin(self);
}

static enum task_state state_of(const stCoRoutine_t *co)
{
    return (enum task_state)load_relaxed(&co->task->state);
}

static void meet_fate(stCoRoutine_t *co, enum fate fate);

/* After a turn that did not end in a request. */
static void leave(stCoRoutine_t *co)
{
    co->resumer = NULL;
    if (state_of(co) == TASK_DONE) {
        co_detach(co->task);
        co->task = NULL;
        co->ended = true;
    }
    if (co->fate)
        meet_fate(co, co->fate);
}

/* The coroutine's task is NEW or READY, and in no queue. */
static void enter(stCoRoutine_t *co)
{
    stCoEpoll_t *loop = &cogo_libco_loop;
    stCoRoutine_t *caller = co->resumer = loop->current;
    if (current_executor()) {
        loop->requested = co;
        suspend(caller->task);
        return;
    }
    for (;;) {
        loop->current = co;
        cogo_executor_run(loop->local, co->task, co->shared);
        if (loop->requested) {
            co = loop->requested;
            loop->requested = NULL;
            continue;
        }
        stCoRoutine_t *resumer = loop->current = co->resumer;
        leave(co);
        if (resumer == caller)
            return;
        co = resumer;
        wait_claim(co->task, 0);
    }
}

void cogo_libco_enter(co_task *task)
{
    enter(container_of(task_attachment(task, &coroutine_kind), stCoRoutine_t, attachment));
}

/* Whether the coroutine's wait is one of those that co_resume ends. */
static bool ends_early(const stCoRoutine_t *co)
{
    unsigned reason = load_relaxed(&co->task->reason);
    return co->resumable || reason == WAIT_POLL || reason == WAIT_SLEEP ||
           reason == WAIT_READABLE || reason == WAIT_WRITABLE;
}

/* Takes hold of a task that has started, by ending its wait with `outcome` unless that is 0, or
 * from the queue. Returns false if it is still waiting. */
static bool seize(stCoRoutine_t *co, int outcome)
{
    if (outcome && wait_claim(co->task, outcome))
        return true;
    if (state_of(co) != TASK_READY)
        return false;
    cogo_executor_extract(co->local, co->task);
    return true;
}

static bool is_inherited(const stCoRoutine_t *co)
{
    return co->task && co->epoch != cogo_fork_epoch;
}

void co_resume(stCoRoutine_t *co)
{
    if (!co || co->ended)
        return;
    if (is_inherited(co) && state_of(co) != TASK_NEW)
        cogo_fatal(co->task, "co_resume of a coroutine that started before the fork");
    if (!co->routine || (co->task && !is_inherited(co) && co->local != cogo_libco_loop.local))
        cogo_fatal(co->task, "co_resume of something that is not a coroutine of this thread");
    if (co->resumer)
        cogo_fatal(co->task, "co_resume of a coroutine that is running");
    if ((!co->task || is_inherited(co)) && make_task(co))
        cogo_fatal(NULL, "co_resume cannot start the coroutine afresh: it was called in a task, "
                         "or memory or descriptors are short");
    if (state_of(co) == TASK_NEW || seize(co, ends_early(co) ? -EINTR : 0))
        enter(co);
}

void co_yield_ct(void)
{
    if (!on_local_executor())
        cogo_fatal(wait_self(), "co_yield outside a coroutine");
    suspend(current_task());
}

/* clang-format off */
void co_yield(stCoRoutine_t *co)
/* clang-format on */
{
    (void)co;
    co_yield_ct();
}

/* Whether the call that the task waits in can be made to withdraw its waiters and end the task. The
 * pool has to finish first, as it may be writing to the stack. */
static bool can_exit_from_hook(const stCoRoutine_t *co)
{
    unsigned reason = load_relaxed(&co->task->reason);
    return task_is_in_hook(co->task) &&
           (ends_early(co) || reason == WAIT_POOL || reason == WAIT_SIGNAL || reason == WAIT_CHILD);
}

static void end_task(stCoRoutine_t *co)
{
    task_divert(co->task, DIVERT_END);
    while (co->task) {
        bool cancellable = co->resumable || state_of(co) == TASK_WAITING_CANCELLABLE;
        if (!seize(co, cancellable ? -ECANCELED : 0)) {
            cogo_executor_poll(co->local, clock_now() + MILLISECOND);
            continue;
        }
        /* An event that came first must not make it read. */
        if (ends_early(co) && !co->resumable)
            wait_change_outcome(co->task, -ECANCELED);
        enter(co);
    }
}

/* The task's waiters stay queued, and so do its record and stack, but they can't be claimed. */
static void abandon_task(stCoRoutine_t *co)
{
    co_task *task = co->task;
    if (co->local == cogo_libco_loop.local)
        seize(co, -ECANCELED);
    cogo_executor_abandon(task);
    part_from_task(task, &co->attachment);
    if (co->shared && co->shared->occupant == task)
        co->shared->occupant = NULL;
}

static void stop_task(stCoRoutine_t *co)
{
    bool own = co->local == cogo_libco_loop.local;
    if (state_of(co) == TASK_NEW) {
        part_from_task(co->task, &co->attachment);
        cogo_executor_destroy(co->local, co->task);
    } else if (!own && !cogo_executor_is_vacant(co->local)) {
        cogo_fatal(co->task, "co_release or co_reset of a coroutine of another thread");
    } else if (own && can_exit_from_hook(co)) {
        end_task(co);
    } else {
        abandon_task(co);
    }
}

static void meet_fate(stCoRoutine_t *co, enum fate fate)
{
    if (!co || !co->routine)
        return;
    if (co->resumer && !is_inherited(co)) {
        co->fate = (uint8_t)(fate > co->fate ? fate : co->fate);
        return;
    }
    co->fate = FATE_NONE;
    if (co->task && !is_inherited(co))
        stop_task(co);
    co->task = NULL;
    co->resumer = NULL;
    co->ended = co->resumable = false;
    if (fate == FATE_RESET)
        return;
    cogo_libco_free_specifics(co);
    cogo_libco_free_variables(co);
    cogo_free(co);
}

void co_release(stCoRoutine_t *co)
{
    meet_fate(co, FATE_RELEASE);
}

void co_reset(stCoRoutine_t *co)
{
    meet_fate(co, FATE_RESET);
}

stCoRoutine_t *libco_self(void)
{
    return current_coroutine();
}

static void set_hooks(bool enabled)
{
    stCoRoutine_t *co = current_coroutine();
    if (co)
        co->hooked = enabled;
    co_hooks_enable(enabled);
}

void co_enable_hook_sys(void)
{
    set_hooks(true);
}

void co_disable_hook_sys(void)
{
    set_hooks(false);
}

bool co_is_enable_sys_hook(void)
{
    const co_task *task = co_self();
    return task ? !task->hooks_off : current_coroutine() && current_coroutine()->hooked;
}

void co_log_err(const char *format, ...)
{
    (void)format;
}
