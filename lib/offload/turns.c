#include "offload/turns.h"

#include "base/futex.h"
#include "base/memory.h"
#include "sync/grouped_queue.h"

#include <search.h>
#include <string.h>

/* It exists while somebody has the turn. */
struct turn {
    struct job_key key;
    int group; /* a task that a hog holds up must not keep the turn from other workers' tasks */
    struct cogo_waiter *waiters;
};

static struct thread_lock lock; /* guards the tree, and each turn's waiters */
static void *tree;

static int compare(const void *one, const void *other)
{
    const struct turn *a = one;
    const struct turn *b = other;
    return a->group != b->group ? a->group - b->group : memcmp(&a->key, &b->key, sizeof a->key);
}

/* The tree calls malloc, which must not switch tasks. */
static void lock_tree(void)
{
    switching_disable();
    thread_lock(&lock);
}

static void unlock_tree(void)
{
    thread_unlock(&lock);
    switching_enable();
}

int cogo_turn_take(co_task *self, const struct job *job, int64_t deadline,
                   deadline_reading *reading, struct turn **turn, bool *waited)
{
    *turn = NULL;
    *waited = false;
    int group = group_of(self, 0);
    struct turn *fresh = group & GROUP_ALONE ? NULL : cogo_alloc(sizeof *fresh);
    if (!fresh)
        return 0;
    *fresh = (struct turn){.key = *job->key, .group = group};
    lock_tree();
    struct turn **found = tsearch(fresh, &tree, compare);
    struct turn *it = found ? *found : NULL;
    *waited = it && it != fresh;
    bool cancellable = job->kind == JOB_CANCELLABLE_WAIT;
    enum wait_reason reason = cancellable ? job->reason : WAIT_POOL;
    if (*waited)
        wait_enqueue(self, &it->waiters, reason, it, cancellable);
    unlock_tree();
    int outcome = 0;
    for (bool queued = *waited; queued && (outcome = cogo_wait_park(self, deadline));) {
        deadline = outcome == -ETIMEDOUT && reading ? reading(job->request) : 0;
        /* A turn is freed only once its queue is empty. */
        lock_tree();
        queued = deadline && self->waiter.next;
        if (queued)
            wait_begin(self, reason, it, cancellable);
        else if (self->waiter.next)
            waitq_remove(&it->waiters, &self->waiter);
        unlock_tree();
    }
    if (it != fresh)
        cogo_free(fresh);
    *turn = outcome ? NULL : it;
    return outcome;
}

void cogo_turn_pass(struct turn *turn)
{
    if (!turn)
        return;
    lock_tree();
    struct cogo_waiter *next = waitq_claim(&turn->waiters);
    if (!next)
        tdelete(turn, &tree, compare);
    unlock_tree();
    if (next)
        cogo_wait_wake(next->task);
    else
        cogo_free(turn);
}

void cogo_turns_forget(void)
{
    lock = (struct thread_lock){0};
    tree = NULL;
}
