/* Scopes. scope.c begins and ends them and starts their children; scope_cancel.c carries
 * cancellations down the tree of tasks.
 *
 * A task keeps all the scopes that it owns in one attachment, so that nothing costs more for their
 * number. Each child has an attachment that makes it a member.
 *
 * A task's lock comes before any scope's. Nobody holds the locks of two tasks but a select. */
#pragma once

#include "sched/wait.h"

#include <cogo/scope.h>

/* How hard a task or a scope is cancelled. */
enum severity { NOT_CANCELLED, CANCELLED, FORCED };

struct member {
    struct attachment attachment;
    struct task_wrapper wrapper;
    co_scope *scope;
    co_task *task;
    int (*fn)(void *arg);
    void *arg;
    int64_t limit;
    struct member *next, **link; /* in one of the scope's two lists, under its lock */
};

/* The scopes of one owner. It lasts until the owner ends, and changes under the owner's lock. */
struct scope_stack {
    struct attachment attachment;
    co_scope *innermost;
    co_scope *intact; /* those that no failure has reached yet, innermost first */
    uint64_t begun;
    size_t interruptions; /* how many of them have `interrupts_owner` */
    enum severity passed; /* the owner's hardest cancellation that has been passed on to them */
};

struct co_scope {
    co_task *owner;
    struct scope_stack *stack;
    size_t cap;
    int64_t limit;
    int64_t stagger;
    bool is_race;
    uint64_t number;     /* scopes that were begun later have higher ones */
    uint16_t shields;    /* the owner's, at the beginning */
    co_scope *next_work; /* for whoever holds it */

    /* Under the owner's lock. */
    co_scope *outer, *inner;
    co_scope *next_intact, **intact_link; /* the link is NULL once it has left that list */
    bool interrupts_owner;

    struct spinlock lock; /* guards the rest */
    bool ending;
    bool held;              /* by somebody who is cancelling the children */
    enum severity severity; /* once it is cancelled, `error` and `winner` are final */
    int error;
    void *winner;
    int64_t next_start; /* the earliest moment for the next child, under a stagger */
    size_t running;     /* children, and spawns that have been given a place */
    struct member *members;
    struct member *cancelled_members; /* those that have been cancelled as hard as the scope */
    struct cogo_waiter *spawners;     /* wait only while the scope is not cancelled */
    struct cogo_waiter *ender;        /* the owner, in co_scope_end or co_scope_drain */
};

extern HIDDEN const struct attachment_kind cogo_scope_stack_kind;

/* Only for the task itself, or under its lock. NULL if it has never begun a scope. */
static inline struct scope_stack *scope_stack_of(const co_task *task)
{
    struct attachment *attachment = task_attachment(task, &cogo_scope_stack_kind);
    return attachment ? container_of(attachment, struct scope_stack, attachment) : NULL;
}

static inline bool scope_is_idle(const co_scope *scope)
{
    return !scope->running && !scope->held;
}

/* Unlocks. The scope may be freed from then on. */
static inline void scope_unlock_and_wake(co_scope *scope, struct task_list claimed)
{
    if (scope_is_idle(scope))
        waitq_claim_all(&scope->ender, &claimed);
    spin_unlock(&scope->lock);
    cogo_wait_wake_all(claimed);
}

/* Under the owner's lock. */
static inline void scope_leave_intact(co_scope *scope)
{
    if (!scope->intact_link)
        return;
    *scope->intact_link = scope->next_intact;
    if (scope->next_intact)
        scope->next_intact->intact_link = scope->intact_link;
    scope->intact_link = NULL;
}

static inline void member_list(struct member *member, struct member **list)
{
    member->link = list;
    member->next = *list;
    if (member->next)
        member->next->link = &member->next;
    *list = member;
}

static inline void member_unlist(struct member *member)
{
    *member->link = member->next;
    if (member->next)
        member->next->link = member->link;
}

/* For the owner: passes its own cancellation on to one scope, if no shield stands between. */
void cogo_scope_follow_owner(co_scope *scope);
/* For the owner, under its lock, as it ends a scope that has `interrupts_owner`. */
void cogo_scope_end_interruption(co_scope *scope);
/* For a child of a race that has succeeded. */
void cogo_scope_win(co_scope *scope, void *winner);
