/* Cancelling tasks and scopes.
 *
 * Whoever cancels a scope holds it, which keeps co_scope_end waiting, until it has cancelled the
 * children. Their own scopes join a list of work rather than being cancelled by recursion, so depth
 * costs no stack. A scope is cancelled at most twice: once gently, and once by force. */
#include "sync/scope.h"

/* Under the scope's lock. If somebody holds the scope already, it sees to the children. */
static void raise_severity(co_scope *scope, enum severity severity, co_scope **work)
{
    scope->severity = severity;
    for (struct member *member; (member = scope->cancelled_members);) {
        member_unlist(member);
        member_list(member, &scope->members);
    }
    if (scope->held)
        return;
    scope->held = true;
    scope->next_work = *work;
    *work = scope;
}

struct verdict {
    enum severity severity;
    int error;
    void *winner;
};

/* Returns true if the scope was not cancelled before. It then has the verdict's result, and is held
 * and on the list. */
static bool decide(co_scope *scope, struct verdict verdict, co_scope **work)
{
    spin_lock(&scope->lock);
    bool news = verdict.severity > scope->severity && !(scope->ending && scope_is_idle(scope));
    bool first = news && !scope->severity;
    if (first) {
        scope->error = verdict.error;
        scope->winner = verdict.winner;
    }
    if (news) {
        happens_before(&scope->error);
        raise_severity(scope, verdict.severity, work);
    }
    spin_unlock(&scope->lock);
    return first;
}

static void pass_on(co_scope *scope, enum severity severity, co_scope **work)
{
    if (!scope->shields || severity == FORCED)
        decide(scope, (struct verdict){.severity = severity, .error = -ECANCELED}, work);
}

/* In this order: co_scope_begin adds its scope, and then looks at the owner's mark. */
static void cancel_task(co_task *task, enum severity severity, co_scope **work)
{
    if (severity == FORCED)
        cogo_wait_force_cancel(task);
    else
        cogo_wait_cancel(task);
    spin_lock(&task->lock);
    struct scope_stack *stack = scope_stack_of(task);
    if (stack && stack->passed < severity) {
        stack->passed = severity;
        for (co_scope *scope = stack->innermost; scope; scope = scope->outer)
            pass_on(scope, severity, work);
    }
    spin_unlock(&task->lock);
}

/* The scope is held, and this lets go of it. */
static void cancel_children(co_scope *scope, co_scope **work)
{
    spin_lock(&scope->lock);
    for (struct member *member; (member = scope->members);) {
        co_task *child = co_task_retain(member->task);
        enum severity severity = scope->severity;
        member_unlist(member);
        member_list(member, &scope->cancelled_members);
        spin_unlock(&scope->lock);
        cancel_task(child, severity, work);
        co_detach(child);
        spin_lock(&scope->lock);
    }
    struct task_list refused = {0};
    while (scope->spawners) {
        co_task *spawner = scope->spawners->task;
        waitq_remove(&scope->spawners, scope->spawners);
        if (wait_claim(spawner, ECANCELED))
            task_list_push(&refused, spawner);
    }
    scope->held = false;
    scope_unlock_and_wake(scope, refused);
}

static void carry_out(co_scope *work)
{
    while (work) {
        co_scope *scope = work;
        work = scope->next_work;
        cancel_children(scope, &work);
    }
}

static void cancel_with_descendants(co_task *task, enum severity severity)
{
    co_scope *work = NULL;
    if (task)
        cancel_task(task, severity, &work);
    carry_out(work);
}

void co_cancel(co_task *task)
{
    cancel_with_descendants(task, CANCELLED);
}

void co_force_cancel(co_task *task)
{
    cancel_with_descendants(task, FORCED);
}

void cogo_scope_follow_owner(co_scope *scope)
{
    /* Acquire: pairs with the canceller's write of the mark. */
    uint8_t cancelled = atomic_load_explicit(&scope->owner->cancelled, memory_order_acquire);
    /* A pending jump ends only the owner's own waits, and only until it has been made. */
    if (likely(!(cancelled & ~CANCELLED_BY_JUMP)))
        return;
    happens_after(cancellation_token(scope->owner));
    co_scope *work = NULL;
    pass_on(scope, cancelled & CANCELLED_BY_FORCE ? FORCED : CANCELLED, &work);
    carry_out(work);
}

/* The scope is held. The scopes that the owner has begun inside it are cancelled with the owner,
 * unless a shield stands between. They leave the list, so that the next failure does not walk them.
 */
static void interrupt_owner(co_scope *scope, co_scope **work)
{
    co_task *owner = scope->owner;
    spin_lock(&owner->lock);
    scope->interrupts_owner = true;
    scope->stack->interruptions++;
    scope_leave_intact(scope);
    for (co_scope *inner = scope->stack->intact; inner && inner->number > scope->number;) {
        co_scope *next = inner->next_intact;
        if (inner->shields <= scope->shields) {
            decide(inner, (struct verdict){.severity = CANCELLED, .error = -ECANCELED}, work);
            scope_leave_intact(inner);
        }
        inner = next;
    }
    happens_before(cancellation_token(owner));
    task_mark_cancelled(owner, CANCELLED_BY_SCOPE);
    spin_unlock(&owner->lock);
    cogo_wait_interrupt(owner);
}

void cogo_scope_end_interruption(co_scope *scope)
{
    if (!--scope->stack->interruptions)
        task_unmark_cancelled(scope->owner, CANCELLED_BY_SCOPE);
}

static void fail(co_scope *scope, enum severity severity, int error)
{
    co_scope *work = NULL;
    if (scope && decide(scope, (struct verdict){.severity = severity, .error = error}, &work))
        interrupt_owner(scope, &work);
    carry_out(work);
}

void co_scope_fail(co_scope *scope, int error)
{
    if (error)
        fail(scope, CANCELLED, error);
}

void co_scope_cancel(co_scope *scope)
{
    fail(scope, CANCELLED, -ECANCELED);
}

void co_scope_force_cancel(co_scope *scope)
{
    fail(scope, FORCED, -ECANCELED);
}

void cogo_scope_win(co_scope *scope, void *winner)
{
    co_scope *work = NULL;
    decide(scope, (struct verdict){.severity = CANCELLED, .winner = winner}, &work);
    carry_out(work);
}
