#include "hooks/jumps.h"

#include "arch/jump_buffer.h"
#include "hooks/fortify.h"
#include "hooks/handlers.h"
#include "hooks/masks.h"
#include "hooks/pthread/lot.h"
#include "sched/local_executor.h"
#include "signals/own_signals.h"

HOOK_FILE(jumps);

enum { MOST_PENDING = 256 };

/* A handler fills one in and then marks the task, which frees it. */
static struct pending_jump {
    _Atomic(co_task *) task;
    uint64_t task_id;
    struct __jmp_buf_tag *target; /* NULL for pthread_exit */
    void *value;
} pending[MOST_PENDING];

static bool is_abandoned(const struct pending_jump *jump, const co_task *task)
{
    uint8_t state = load_relaxed(&task->state);
    return task->id != jump->task_id || state == TASK_FREE || state == TASK_DONE;
}

static void leave_with(co_task *task, struct __jmp_buf_tag *target, void *value)
{
    for (struct pending_jump *each = pending; each < pending + MOST_PENDING; each++) {
        co_task *user = load_relaxed(&each->task);
        if ((user && (user == task || !is_abandoned(each, user))) ||
            !atomic_compare_exchange_strong(&each->task, &user, task))
            continue;
        each->task_id = task->id;
        each->target = target;
        each->value = value;
        return;
    }
    cogo_fatal(task, "too many jumps out of signal handlers are under way");
}

/* A wait in the lot ends at no cancellation, but its waiters may be woken at any time. */
static NORETURN void hand_over(co_task *task, struct __jmp_buf_tag *target, void *value)
{
    if (!(atomic_load(&hooks_of(task)->diversions) & DIVERT_JUMP)) {
        leave_with(task, target, value);
        /* Seq_cst, all: see wait_begin. */
        task_mark_cancelled(task, CANCELLED_BY_JUMP);
        task_divert(task, DIVERT_JUMP);
        uint8_t state = atomic_load(&task->state);
        uint8_t reason = load_relaxed(&task->reason);
        if (state > TASK_WAITING && wait_claim_from(task, state, -ECANCELED))
            cogo_wait_wake_from_anywhere(task, true);
        else if (state == TASK_WAITING && (reason == WAIT_SEMAPHORE || reason == WAIT_CONDITION))
            lot_wake(load_relaxed(&task->awaited), EVERYONE);
    }
    REAL(siglongjmp)(cogo_hook_thread.handler->exit, 1);
    __builtin_unreachable();
}

void cogo_make_pending_jump(co_task *self)
{
    struct pending_jump *jump = pending;
    while (load_relaxed(&jump->task) != self || jump->task_id != self->id)
        jump++;
    struct __jmp_buf_tag *target = jump->target;
    void *value = jump->value;
    jump->task_id = UINT64_MAX;
    atomic_store(&jump->task, NULL);
    task_unmark_cancelled(self, CANCELLED_BY_JUMP);
    task_undivert(self, DIVERT_JUMP);
    if (target)
        siglongjmp(target, (int)(intptr_t)value);
    pthread_exit(value);
}

/* Other threads change the records meanwhile, but not that of a task which is parked. */
struct search {
    uintptr_t address;
    const struct identity *identity;
    co_task *found;
    int matches;
};

static bool has_begun(const co_task *task)
{
    uint8_t state = load_relaxed(&task->state);
    return state != TASK_FREE && state != TASK_NEW && state != TASK_DONE &&
           !cogo_task_may_be_local(task);
}

static void count_match(struct search *search, co_task *task)
{
    search->found = task;
    search->matches++;
}

static void look_for_stack(co_task *task, void *arg)
{
    struct search *search = arg;
    if (!has_begun(task) || task->kind == TASK_STACKLESS)
        return;
    struct executor *executor = load_relaxed(&task->executor);
    bool shared = task->kind == TASK_SHARED;
    stack_id stack = shared ? 0 : task->stack;
    if (shared ? !task_is_in_hook(task) : !stack)
        return;
    char *bottom = shared ? shared_stack_bottom(executor) : stack_bottom(stack);
    char *top = shared ? shared_stack_top(executor) : stack_top(stack);
    if (search->address - (uintptr_t)bottom < (uintptr_t)(top - bottom))
        count_match(search, task);
}

static void look_for_addressee(co_task *task, void *arg)
{
    struct search *search = arg;
    if (has_begun(task) &&
        (search->identity ? task->identity == search->identity : task_is_in_hook(task)))
        count_match(search, task);
}

static bool can_be_left_here(const co_task *task)
{
    return task && task == switchable_task() && !task_is_in_hook(task);
}

UNSANITIZED static void leave_handlers(void)
{
    struct own_signals *own = current_own_signals();
    if (own && own->waiter_is_queued) {
        own->waiter_is_queued = false;
        cogo_lot_withdraw(own->task);
    }
    cogo_hook_thread.handler = NULL;
    cogo_hook_thread.in_handler = false;
}

void cogo_exit_from_handler(void *result)
{
    const struct handler_frame *frame = cogo_hook_thread.handler;
    struct search search = {.identity = frame->addressee};
    co_task *task = current_task();
    if (frame->can_be_left && !current_own_signals() && (search.identity || !task)) {
        cogo_records_visit(look_for_addressee, &search);
        task = search.matches == 1 ? search.found : task;
    }
    if (!task || (!can_be_left_here(task) && !frame->can_be_left))
        cogo_fatal(task, "pthread_exit in a signal handler, with no single task that it could end");
    if (!can_be_left_here(task) && !(frame->is_for_fault && task == current_task()))
        hand_over(task, NULL, result);
    while (frame->outer)
        frame = frame->outer;
    leave_handlers();
    if (!current_own_signals())
        kernel_mask(SIG_SETMASK, kernel_set(&frame->interrupted->uc_sigmask));
}

/* Returns whether the jump leaves the handler, unless it is one for another task to make. */
UNSANITIZED static bool leaves_handler(struct __jmp_buf_tag *target, int value)
{
    const struct handler_frame *frame = cogo_hook_thread.handler;
    struct search search = {.address = cogo_jump_buffer_stack(target)};
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (search.address - here < (uintptr_t)frame - here)
        return false;
    if (!frame->can_be_left || frame->is_for_fault || !search.address || current_own_signals() ||
        on_local_executor() || in_vfork_child())
        return true;
    cogo_records_visit(look_for_stack, &search);
    if (search.matches > 1)
        cogo_fatal(NULL, "a signal handler jumps into a shared stack, where several tasks wait");
    if (search.found && !can_be_left_here(search.found))
        hand_over(search.found, target, (void *)(intptr_t)value);
    return true;
}

/* A jump may bring a signal mask back. Otherwise that of a handler which it leaves stays. */
UNSANITIZED static void prepare_jump(struct __jmp_buf_tag *target, int value)
{
    bool leaves = cogo_hook_thread.handler && leaves_handler(target, value);
    if (leaves)
        leave_handlers();
    if (!leaves && !target->__mask_was_saved)
        return;
    struct own_signals *own = in_vfork_child() ? NULL : current_own_signals();
    co_task *self = own ? NULL : cogo_task_with_own_mask();
    if (own && target->__mask_was_saved)
        cogo_own_signals_mask(own, SIG_SETMASK, kernel_set(&target->__saved_mask), false);
    if (self)
        cogo_task_sigmask_changed(self);
}

HOOK void siglongjmp(sigjmp_buf target, int value)
{
    prepare_jump(target, value);
    REAL(siglongjmp)(target, value);
    __builtin_unreachable();
}
HOOK_ALIAS(longjmp, siglongjmp);
HOOK_ALIAS(_longjmp, siglongjmp);

HOOK void __longjmp_chk(sigjmp_buf target, int value)
{
    prepare_jump(target, value);
    REAL(__longjmp_chk)(target, value);
    __builtin_unreachable();
}
