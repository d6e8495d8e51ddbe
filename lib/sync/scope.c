/* Beginning and ending scopes, and starting their children. */
#include "sync/scope.h"

#include "base/memory.h"
#include "sched/local_executor.h"
#include "sched/operations.h"
#include "sched/spawn.h"
#include "sched/thread_wait.h"

static void owner_ends(co_task *owner, struct attachment *attachment)
{
    struct scope_stack *stack = container_of(attachment, struct scope_stack, attachment);
    if (stack->innermost)
        cogo_fatal(owner, "it ended inside a scope, without co_scope_end");
    cogo_task_detach(owner, attachment);
    cogo_free(stack);
}

const struct attachment_kind cogo_scope_stack_kind = {.finish = owner_ends};

/* Returns NULL if memory is short. */
static struct scope_stack *own_stack(co_task *self)
{
    struct scope_stack *stack = scope_stack_of(self);
    if (stack)
        return stack;
    stack = attachments_will_finish(self) ? cogo_alloc(sizeof *stack) : NULL;
    if (stack) {
        *stack = (struct scope_stack){.attachment.kind = &cogo_scope_stack_kind};
        cogo_task_attach(self, &stack->attachment);
    }
    return stack;
}

static co_scope *begin(size_t max_running, bool is_race, int64_t stagger)
{
    co_task *self = wait_self();
    struct scope_stack *stack = own_stack(self);
    co_scope *scope = stack ? cogo_alloc(sizeof *scope) : NULL;
    if (!scope)
        return NULL;
    *scope = (co_scope){.owner = self,
                        .stack = stack,
                        .cap = max_running ? max_running : SIZE_MAX,
                        .limit = wait_deadline(self, CO_FOREVER),
                        .stagger = stagger > 0 ? stagger : 0,
                        .is_race = is_race,
                        .shields = self->shields,
                        .number = ++stack->begun,
                        .outer = stack->innermost};
    /* In this order: a canceller marks the owner, and then looks for its scopes. */
    spin_lock(&self->lock);
    if (scope->outer)
        scope->outer->inner = scope;
    stack->innermost = scope;
    scope->intact_link = &stack->intact;
    scope->next_intact = stack->intact;
    if (scope->next_intact)
        scope->next_intact->intact_link = &scope->next_intact;
    stack->intact = scope;
    spin_unlock(&self->lock);
    cogo_scope_follow_owner(scope);
    return scope;
}

co_scope *co_scope_begin(size_t max_running)
{
    return begin(max_running, false, 0);
}

co_scope *co_race_begin(size_t max_running, int64_t stagger)
{
    return begin(max_running, true, stagger);
}

/* Called with the lock, which it drops. */
static int await_idle(co_scope *scope, int64_t deadline)
{
    bool idle = scope_is_idle(scope);
    bool waits = !idle && !deadline_has_passed(deadline);
    if (waits)
        wait_enqueue(scope->owner, &scope->ender, WAIT_SCOPE, scope, false);
    spin_unlock(&scope->lock);
    int error = waits ? cogo_wait_park(scope->owner, deadline) : idle ? 0 : -ETIMEDOUT;
    if (waits && error) {
        spin_lock(&scope->lock);
        waitq_remove(&scope->ender, &scope->owner->waiter);
        spin_unlock(&scope->lock);
    }
    if (!error)
        happens_after(&scope->running);
    return error;
}

int co_scope_drain(co_scope *scope, co_deadline deadline)
{
    if (!scope || wait_self() != scope->owner)
        return scope ? -EPERM : -ENOMEM;
    spin_lock(&scope->lock);
    return await_idle(scope, deadline.ns);
}

static void leave_stack(co_scope *scope)
{
    spin_lock(&scope->owner->lock);
    if (scope->outer)
        scope->outer->inner = scope->inner;
    if (scope->inner)
        scope->inner->outer = scope->outer;
    else
        scope->stack->innermost = scope->outer;
    scope_leave_intact(scope);
    if (scope->interrupts_owner)
        cogo_scope_end_interruption(scope);
    spin_unlock(&scope->owner->lock);
}

/* For the owner, during a stop. That marks each task directly and in any order, so the children may
 * have given up before it comes to the owner. */
static bool stop_reaches(const co_scope *scope)
{
    return scope->owner == current_task() && !cogo_task_may_be_local(scope->owner) &&
           (!scope->shields || load_relaxed(&cogo_scheduler.stop_is_forced));
}

int co_race_end(co_scope *race, void **winner)
{
    if (winner)
        *winner = NULL;
    if (!race)
        return -ENOMEM;
    co_task *self = wait_self();
    if (self != race->owner)
        cogo_fatal(self, "co_scope_end of a scope that another task began");
    /* The owner may have seen its cancellation before the canceller has reached the scope. */
    cogo_scope_follow_owner(race);
    spin_lock(&race->lock);
    race->ending = true;
    await_idle(race, NEVER);
    leave_stack(race);
    happens_after(&race->error);
    if (unlikely(runtime_is_stopping()) && !race->severity && !race->error && stop_reaches(race))
        race->error = -ECANCELED;
    int error = race->is_race && !race->severity && !race->error ? -ECHILD : race->error;
    if (winner)
        *winner = race->winner;
    cogo_free(race);
    return error;
}

int co_scope_end(co_scope *scope)
{
    return co_race_end(scope, NULL);
}

static bool spawns_can_wait(const co_scope *scope)
{
    return scope->cap != SIZE_MAX || scope->stagger;
}

/* Under the lock. Returns 0, -ECANCELED, or -EAGAIN with the moment at which to try again. */
static int try_place(co_scope *scope, int64_t *retry_at)
{
    if (scope->severity) {
        happens_after(&scope->error);
        return -ECANCELED;
    }
    *retry_at = scope->running == scope->cap ? NEVER : scope->next_start;
    if (!deadline_has_passed(*retry_at))
        return -EAGAIN;
    scope->running++;
    if (scope->stagger)
        scope->next_start = co_after(scope->stagger).ns;
    if (spawns_can_wait(scope))
        happens_after(&scope->running);
    return 0;
}

/* Whoever claims a spawner gives it a place, or refuses it with ECANCELED as the outcome. */
static int take_place(co_scope *scope, co_task *self, int64_t deadline)
{
    int64_t retry_at;
    int error;
    spin_lock(&scope->lock);
    while ((error = try_place(scope, &retry_at)) == -EAGAIN && !deadline_has_passed(deadline)) {
        wait_enqueue(self, &scope->spawners, WAIT_SCOPE, scope, true);
        spin_unlock(&scope->lock);
        error = cogo_wait_park(self, earlier(deadline, retry_at));
        if (error >= 0)
            return -error;
        spin_lock(&scope->lock);
        waitq_remove(&scope->spawners, &self->waiter);
        if (error != -ETIMEDOUT)
            break;
    }
    spin_unlock(&scope->lock);
    return error == -EAGAIN ? -ETIMEDOUT : error;
}

/* A child leaves a race that goes on only by failing, so the next one starts at once. */
static void leave_place(co_scope *scope, struct member *member)
{
    struct task_list claimed = {0};
    happens_before(&scope->running);
    spin_lock(&scope->lock);
    if (member)
        member_unlist(member);
    struct cogo_waiter *heir = scope->severity ? NULL : waitq_claim(&scope->spawners);
    if (heir)
        task_list_push(&claimed, heir->task);
    else
        scope->running--;
    if (scope->stagger)
        scope->next_start = heir ? co_after(scope->stagger).ns : 0;
    scope_unlock_and_wake(scope, claimed);
}

/* The first error of a race is its result, unless something later decides it. */
static void note_loss(co_scope *race, int error)
{
    spin_lock(&race->lock);
    if (!race->severity && !race->error)
        race->error = error;
    spin_unlock(&race->lock);
}

/* The oldest attachment, so the child's task-local values are gone by now. A stop cancels tasks in
 * any order and not through their scopes, so a race's child that ends during one has lost. */
static void member_ends(co_task *task, struct attachment *attachment)
{
    struct member *member = container_of(attachment, struct member, attachment);
    cogo_task_detach(task, attachment);
    if (unlikely(member->scope->is_race) && runtime_is_stopping())
        note_loss(member->scope, -ECANCELED);
    leave_place(member->scope, member);
    cogo_free(member);
}

static const struct attachment_kind member_kind = {.finish = member_ends};

static void adopt(co_task *task, void *adopter)
{
    struct member *member = adopter;
    co_scope *scope = member->scope;
    member->task = task;
    task_start_with_limit(task, member->limit);
    cogo_task_attach(task, &member->attachment);
    spin_lock(&scope->lock);
    if (scope->severity) {
        happens_after(&scope->error);
        if (scope->severity == FORCED)
            cogo_wait_force_cancel(task);
        else
            cogo_wait_cancel(task);
    }
    member_list(member, scope->severity ? &scope->cancelled_members : &scope->members);
    spin_unlock(&scope->lock);
}

static void *run_member(struct task_wrapper *wrapper)
{
    struct member *member = container_of(wrapper, struct member, wrapper);
    int error = member->fn(member->arg);
    if (!member->scope->is_race)
        co_scope_fail(member->scope, error);
    else if (error)
        note_loss(member->scope, error);
    else if (!runtime_is_stopping())
        cogo_scope_win(member->scope, member->arg);
    return NULL;
}

static int spawn_into(co_scope *scope, const co_attr *attr, int (*fn)(void *arg), void *arg,
                      co_deadline deadline, const void *site)
{
    if (!scope || !fn)
        return scope ? -EINVAL : -ENOMEM;
    check_object_wait(arg, "the argument of a spawn");
    co_task *self = spawns_can_wait(scope) ? wait_spend_budget() : wait_self();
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
