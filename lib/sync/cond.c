/* A waiter is queued before it unlocks the mutex, so whoever changes the condition finds it.
 *
 * A program may free a condition variable once it has notified every waiter, before they have run.
 * So the waiters are kept in a table, by address, and neither a wait that times out nor the recall
 * of an offer touches the object. Its word only says that there may be waiters. */
#include "sync/address_queues.h"
#include "sync/mutex.h"
#include "sync/word.h"

#include <cogo/cond.h>

#include <pthread.h>

#define WHAT "a condition variable"

enum { BUCKET_BITS = 12 };

static struct bucket {
    struct spinlock lock;
    void *queues;
} buckets[1 << BUCKET_BITS];

static _Atomic bool table_was_used;

static struct bucket *lock_bucket(const void *cond)
{
    struct bucket *bucket =
        &buckets[(uintptr_t)cond * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
    if (!load_relaxed(&table_was_used))
        atomic_store(&table_was_used, true);
    spin_lock(&bucket->lock);
    return bucket;
}

static void enqueue(co_cond *cond, co_task *self)
{
    _Atomic uint64_t *word = object_word(cond, WHAT);
    struct bucket *bucket = lock_bucket(cond);
    void **link = queue_find(&bucket->queues, cond);
    struct cogo_waiter *oldest = *link;
    wait_enqueue(self, &oldest, WAIT_CONDITION, cond, true);
    queue_replace(link, oldest);
    store_relaxed(word, WORD_QUEUED);
    spin_unlock(&bucket->lock);
}

static void withdraw(const void *cond, co_task *self)
{
    struct bucket *bucket = lock_bucket(cond);
    if (self->waiter.next)
        queue_remove(queue_find(&bucket->queues, cond), &self->waiter);
    spin_unlock(&bucket->lock);
}

int co_cond_wait(co_cond *cond, co_mutex *mutex, co_deadline deadline)
{
    if (!cond || !mutex)
        return -EINVAL;
    check_object_wait(cond, WHAT);
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    int64_t until = wait_deadline(self, deadline);
    if (deadline_has_passed(until))
        return -ETIMEDOUT;
    /* Whoever claims the wait reads the task's count of locks, so that changes first. */
    task_loses_lock(self);
    enqueue(cond, self);
    cogo_mutex_unlock_uncounted(mutex);
    int outcome = offer_park(self, until);
    if (outcome < 0)
        withdraw(cond, self);
    co_mutex_lock(mutex);
    return outcome;
}

static offer_recall recall;

/* `word` is NULL if the object may have been freed. */
static void notify(const void *cond, bool all, _Atomic uint64_t *word)
{
    struct task_list claimed = {0};
    struct bucket *bucket = lock_bucket(cond);
    void **link = queue_find(&bucket->queues, cond);
    bool others_wait = *link != NULL;
    while (others_wait && (all || !claimed.first)) {
        struct cogo_waiter *oldest = *link;
        others_wait = queue_remove(link, oldest);
        if (wait_claim(oldest->task, 0))
            task_list_push(&claimed, oldest->task);
    }
    if (word && !others_wait)
        store_relaxed(word, 0);
    spin_unlock(&bucket->lock);
    if (others_wait)
        word_wake_all(claimed, recall);
    else
        cogo_wait_wake_all(claimed);
}

/* The task stays woken, since it would have missed any signal that came in the meantime. */
static bool recall(co_task *task)
{
    notify(offer_object(task), false, NULL);
    return false;
}

void co_cond_signal(co_cond *cond)
{
    _Atomic uint64_t *word = object_word(cond, WHAT);
    if (load_relaxed(word))
        notify(cond, false, word);
}

void co_cond_broadcast(co_cond *cond)
{
    _Atomic uint64_t *word = object_word(cond, WHAT);
    if (load_relaxed(word))
        notify(cond, true, word);
}

/* The waiters do not exist in a child of fork. */
static void forget_waiters(void)
{
    if (!atomic_exchange(&table_was_used, false))
        return;
    for (struct bucket *each = buckets; each < buckets + ARRAY_LENGTH(buckets); each++)
        if (each->queues || load_relaxed(&each->lock.held))
            *each = (struct bucket){0};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_waiters);
}
