/* Wait queues that are found by the address of their object, and never touch the object. One tree
 * of them makes a bucket of a table, and is used under that bucket's lock.
 *
 * The oldest waiter of each address is a node of a digital search tree: at depth n, bit n of the
 * address's hash chooses the branch. Such a tree stays shallow without being balanced, and needs no
 * memory but the waiters'. A node keeps its branches in its `data` and in its task's `value`. */
#pragma once

#include "sched/wait.h"

static inline const void *queue_address(const struct cogo_waiter *waiter)
{
    return load_relaxed(&waiter->task->awaited);
}

static inline void **queue_branch(struct cogo_waiter *node, bool right)
{
    return right ? &node->task->value : &node->data;
}

/* The link to the address's oldest waiter, or the empty one where that would go. */
static inline void **queue_find(void **root, const void *address)
{
    void **link = root;
    for (uint64_t path = (uintptr_t)address * UINT64_C(0xd6e8feb86659fd93);
         *link && queue_address(*link) != address; path <<= 1)
        link = queue_branch(*link, path >> 63);
    return link;
}

/* Puts `node` in the place of the one at the link, if there is one. */
static inline void queue_replace(void **link, struct cogo_waiter *node)
{
    struct cogo_waiter *old = *link;
    if (old == node)
        return;
    *queue_branch(node, false) = old ? *queue_branch(old, false) : NULL;
    *queue_branch(node, true) = old ? *queue_branch(old, true) : NULL;
    *link = node;
}

/* Takes a whole queue out of the tree. Any leaf below it can stand in its place. */
static inline void queue_unlink(void **link)
{
    void **last = link;
    while (*queue_branch(*last, false) || *queue_branch(*last, true))
        last = queue_branch(*last, !*queue_branch(*last, false));
    struct cogo_waiter *leaf = *last;
    *last = NULL;
    if (last != link)
        queue_replace(link, leaf);
}

/* Returns whether the address has other waiters. If not, the link means nothing any more. */
static inline bool queue_remove(void **link, struct cogo_waiter *waiter)
{
    struct cogo_waiter *oldest = *link;
    waitq_remove(&oldest, waiter);
    if (oldest)
        queue_replace(link, oldest);
    else
        queue_unlink(link);
    return oldest != NULL;
}
