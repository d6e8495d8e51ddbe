/* A scope is an attachment of its owner, and each child has one that makes it a member.
 *
 * A scope is cancelled exactly when it has an error. Whoever sets that holds the scope, which keeps
 * co_scope_end waiting, until it has cancelled the children. Their own scopes join a list of work
 * rather than being cancelled by recursion, so depth costs no stack.
 *
 * A task's lock comes before any scope's, and before the locks of its descendants. */
#include "base/memory.h"
#include "sched/spawn.h"
#include "sched/thread_end.h"
#include "sched/wait.h"

#include <cogo/scope.h>

struct member {
    struct attachment attachment;
    struct task_wrapper wrapper;
    co_scope *scope;
    co_task *task;
    int (*fn)(void *arg);
    void *arg;
    int64_t limit;
    struct member *next, **link; /* under the scope's lock; link is NULL once it is cancelled */
};

struct co_scope {
    struct attachment attachment;
    co_task *owner;
    size_t cap;
    int64_t limit;
    uint16_t shields;      /* the owner's, at the beginning */
    bool interrupts_owner; /* under the owner's lock */
    co_scope *next_work;   /* for whoever holds it */

    struct spinlock lock; /* guards the rest */
    bool held, ending;
    int error;
    size_t running; /* children, and spawns that have been given a place */
    struct member *members;
    struct cogo_waiter *spawners; /* wait only while the scope is full and has no error */
    struct cogo_waiter *ender;
};

/* The list of work of the cancellation that this thread is carrying out, if any. */
static THREAD_LOCAL co_scope **work_in_hand;

static bool is_idle(const co_scope *scope)
{
    return !scope->running && !scope->held;
}

/* Unlocks. The scope may be freed from then on. */
static void unlock_and_wake(co_scope *scope, struct task_list claimed)
{
    if (is_idle(scope))
        waitq_claim_all(&scope->ender, &claimed);
    spin_unlock(&scope->lock);
    cogo_wait_wake_all(claimed);
}

/* Returns true if the error is the first, and then the scope is held and on the list. */
static bool set_error(co_scope *scope, int error, co_scope **work)
{
    spin_lock(&scope->lock);
    bool first = !scope->error && !(scope->ending && is_idle(scope));
    if (first) {
        happens_before(&scope->error);
        scope->error = error;
        scope->held = true;
        scope->next_work = *work;
        *work = scope;
    }
    spin_unlock(&scope->lock);
    return first;
}

static void unlist(struct member *member)
{
    if (!member->link)
        return;
    *member->link = member->next;
    if (member->next)
        member->next->link = member->link;
    member->link = NULL;
}

static void cancel_children(co_scope *scope)
{
    spin_lock(&scope->lock);
    while (scope->members) {
        co_task *child = co_task_retain(scope->members->task);
        unlist(scope->members);
        spin_unlock(&scope->lock);
        co_cancel(child);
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
    unlock_and_wake(scope, refused);
}

static NOINLINE void carry_out(co_scope *work)
{
    work_in_hand = &work;
    while (work) {
        co_scope *scope = work;
        work = scope->next_work;
        cancel_children(scope);
    }
    work_in_hand = NULL;
}

static NOINLINE void owner_is_cancelled(struct attachment *attachment)
{
    co_scope *scope = container_of(attachment, co_scope, attachment);
    co_scope *work = NULL;
    if (!scope->shields)
        set_error(scope, -ECANCELED, work_in_hand ? work_in_hand : &work);
    if (work)
        carry_out(work);
}

static void owner_ends(co_task *owner, struct attachment *attachment)
{
    (void)attachment;
    cogo_fatal(owner, "it ended inside a scope, without co_scope_end");
}

static const struct attachment_kind scope_kind = {owner_ends, owner_is_cancelled};

static co_scope *as_scope(struct attachment *attachment)
{
    return attachment->kind == &scope_kind ? container_of(attachment, co_scope, attachment) : NULL;
}

/* The scope is held. The scopes that the owner has begun inside it are cancelled with the owner. */
static void interrupt_owner(co_scope *scope, co_scope **work)
{
    co_task *owner = scope->owner;
    spin_lock(&owner->lock);
    scope->interrupts_owner = true;
    for (struct attachment *each = owner->attachments; each != &scope->attachment;
         each = each->next) {
        co_scope *inner = as_scope(each);
        if (inner && inner->shields <= scope->shields)
            set_error(inner, -ECANCELED, work);
    }
    happens_before(cancellation_token(owner));
    uint8_t uncancelled = 0;
    /* Seq_cst: see wait_begin. */
    atomic_compare_exchange_strong(&owner->cancelled, &uncancelled, CANCELLED_BY_SCOPE);
    spin_unlock(&owner->lock);
    cogo_wait_interrupt(owner);
}

void co_scope_fail(co_scope *scope, int error)
{
    co_scope *work = NULL;
    if (!scope || !error || !set_error(scope, error, &work))
        return;
    interrupt_owner(scope, &work);
    carry_out(work);
}

void co_scope_cancel(co_scope *scope)
{
    co_scope_fail(scope, -ECANCELED);
}

co_scope *co_scope_begin(size_t max_running)
{
    co_task *self = wait_self();
    co_scope *scope = attachments_will_finish(self) ? cogo_alloc(sizeof *scope) : NULL;
    if (!scope)
        return NULL;
    *scope = (co_scope){.attachment.kind = &scope_kind,
                        .owner = self,
                        .cap = max_running ? max_running : SIZE_MAX,
                        .limit = wait_deadline(self, CO_FOREVER),
                        .shields = self->shields};
    /* In this order: a canceller sets the flag, and then looks for attachments. */
    cogo_task_attach(self, &scope->attachment);
    if (wait_is_cancelled(self))
        owner_is_cancelled(&scope->attachment);
    return scope;
}

static void end_interruption(co_task *self)
{
    spin_lock(&self->lock);
    bool goes_on = false;
    for (struct attachment *each = self->attachments; each; each = each->next)
        goes_on |= as_scope(each) && as_scope(each)->interrupts_owner;
    uint8_t interrupted = CANCELLED_BY_SCOPE;
    if (!goes_on)
        atomic_compare_exchange_strong_explicit(&self->cancelled, &interrupted, 0,
                                                memory_order_relaxed, memory_order_relaxed);
    spin_unlock(&self->lock);
}

int co_scope_end(co_scope *scope)
{
    if (!scope)
        return -ENOMEM;
    co_task *self = wait_self();
    if (self != scope->owner)
        cogo_fatal(self, "co_scope_end of a scope that another task began");
    /* The owner may have seen its cancellation before the canceller has reached the scope. */
    if (load_relaxed(&self->cancelled))
        owner_is_cancelled(&scope->attachment);
    spin_lock(&scope->lock);
    scope->ending = true;
    bool idle = is_idle(scope);
    if (!idle)
        wait_enqueue(self, &scope->ender, WAIT_SCOPE, scope, false);
    spin_unlock(&scope->lock);
    if (!idle)
        cogo_wait_park(self, NEVER);
    cogo_task_detach(self, &scope->attachment);
    if (scope->interrupts_owner)
        end_interruption(self);
    happens_after(&scope->running);
    happens_after(&scope->error);
    int error = scope->error;
    cogo_free(scope);
    return error;
}

/* Whoever claims a spawner gives it a place, or refuses it with ECANCELED as the outcome. */
static int take_place(co_scope *scope, co_task *self, int64_t deadline)
{
    bool late = scope->cap != SIZE_MAX && deadline_has_passed(deadline);
    spin_lock(&scope->lock);
    bool full = scope->running == scope->cap;
    if (scope->error || !full || late) {
        int error = scope->error ? -ECANCELED : full ? -ETIMEDOUT : 0;
        scope->running += !error;
        if (scope->error || scope->cap != SIZE_MAX)
            happens_after(scope->error ? (void *)&scope->error : &scope->running);
        spin_unlock(&scope->lock);
        return error;
    }
    wait_enqueue(self, &scope->spawners, WAIT_SCOPE, scope, true);
    spin_unlock(&scope->lock);
    int outcome = cogo_wait_park(self, deadline);
    if (outcome >= 0)
        return -outcome;
    spin_lock(&scope->lock);
    waitq_remove(&scope->spawners, &self->waiter);
    spin_unlock(&scope->lock);
    return outcome;
}

static void leave_place(co_scope *scope, struct member *member)
{
    struct task_list claimed = {0};
    happens_before(&scope->running);
    spin_lock(&scope->lock);
    if (member)
        unlist(member);
    struct cogo_waiter *heir = scope->error ? NULL : waitq_claim(&scope->spawners);
    if (heir)
        task_list_push(&claimed, heir->task);
    else
        scope->running--;
    unlock_and_wake(scope, claimed);
}

/* The oldest attachment, so the child's task-local values are gone by now. */
static void member_ends(co_task *task, struct attachment *attachment)
{
    struct member *member = container_of(attachment, struct member, attachment);
    cogo_task_detach(task, attachment);
    leave_place(member->scope, member);
    cogo_free(member);
}

static const struct attachment_kind member_kind = {.finish = member_ends};

static void adopt(co_task *task, void *adopter)
{
    struct member *member = adopter;
    co_scope *scope = member->scope;
    member->task = task;
    task->limit = member->limit;
    cogo_task_attach(task, &member->attachment);
    spin_lock(&scope->lock);
    if (scope->error) {
        happens_after(&scope->error);
        happens_before(cancellation_token(task));
        store_relaxed(&task->cancelled, CANCELLED_FOR_GOOD);
    } else {
        member->link = &scope->members;
        member->next = scope->members;
        if (member->next)
            member->next->link = &member->next;
        scope->members = member;
    }
    spin_unlock(&scope->lock);
}

static void *run_member(struct task_wrapper *wrapper)
{
    struct member *member = container_of(wrapper, struct member, wrapper);
    co_scope_fail(member->scope, member->fn(member->arg));
    return NULL;
}

static int spawn_into(co_scope *scope, const co_attr *attr, int (*fn)(void *arg), void *arg,
                      co_deadline deadline, const void *site)
{
    if (!scope || !fn)
        return scope ? -EINVAL : -ENOMEM;
    check_object_wait(arg, "the argument of a spawn");
    co_task *self = scope->cap == SIZE_MAX ? wait_self() : wait_spend_budget();
    int error = wait_is_cancelled(self) ? -ECANCELED
                                        : take_place(scope, self, wait_deadline(self, deadline));
    if (error)
        return error;
    struct member *member = cogo_alloc(sizeof *member);
    if (member)
        *member = (struct member){.attachment.kind = &member_kind,
                                  .wrapper.run = run_member,
                                  .scope = scope,
                                  .fn = fn,
                                  .arg = arg,
                                  .limit = wait_deadline(self, (co_deadline){scope->limit})};
    struct spawn_request request = {.attr = attr,
                                    .fn = (co_fn)(void (*)(void))fn,
                                    .arg = member ? &member->wrapper : NULL,
                                    .wrapped = true,
                                    .site = site,
                                    .adopt = adopt,
                                    .adopter = member};
    error = member ? cogo_spawn(&request) : -ENOMEM;
    if (error) {
        cogo_free(member);
        leave_place(scope, NULL);
    }
    return error;
}

int co_scope_go(co_scope *scope, int (*fn)(void *arg), void *arg)
{
    return spawn_into(scope, NULL, fn, arg, CO_FOREVER, __builtin_return_address(0));
}

int co_scope_spawn(co_scope *scope, const co_attr *attr, int (*fn)(void *arg), void *arg,
                   co_deadline deadline)
{
    return spawn_into(scope, attr, fn, arg, deadline, __builtin_return_address(0));
}
