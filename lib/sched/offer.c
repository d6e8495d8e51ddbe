/* An offer is the task's own waiter, which is off its object's queue by then. Its `data` is the
 * recall, and NULL once that has taken the offer back. */
#include "sched/offer.h"
#include "sched/worker.h"

#include "sched/observer.h"

enum { LISTS = 64 };

/* The open offers to the tasks of the workers whose index leads here. */
static struct offers {
    /* The newest, chained through `previous`. A signal handler may add one, so it has no lock. */
    CACHE_ALIGNED _Atomic(struct cogo_waiter *) incoming;
    struct spinlock lock;
    struct cogo_waiter *queue;
} lists[LISTS];

static struct offers *offers_of(const struct executor *executor)
{
    return &lists[executor->index % LISTS];
}

void cogo_offer_make(co_task *task, offer_recall *recall)
{
    /* Only workers get stuck, and only theirs are watched. */
    if (task->kind == TASK_THREAD || !load_relaxed(&task->executor)->kind->is_monitored)
        return;
    struct offers *offers = offers_of(load_relaxed(&task->executor));
    struct cogo_waiter *offer = &task->waiter;
    task->outcome |= OFFER_MADE;
    offer->data = (void *)recall;
    struct cogo_waiter *newest = load_relaxed(&offers->incoming);
    /* Release: pairs with the exchange in collect. */
    do
        offer->previous = newest;
    while (!atomic_compare_exchange_weak_explicit(&offers->incoming, &newest, offer,
                                                  memory_order_release, memory_order_relaxed));
}

/* Under the lock. */
static void collect(struct offers *offers)
{
    if (!load_relaxed(&offers->incoming))
        return;
    /* Acquire: pairs with the CAS in cogo_offer_make. */
    struct cogo_waiter *offer =
        atomic_exchange_explicit(&offers->incoming, NULL, memory_order_acquire);
    for (struct cogo_waiter *older; offer; offer = older) {
        older = offer->previous;
        waitq_push(&offers->queue, offer);
    }
}

int cogo_offer_accept(co_task *self, int outcome)
{
    struct offers *offers = offers_of(load_relaxed(&self->executor));
    spin_lock(&offers->lock);
    collect(offers);
    waitq_remove(&offers->queue, &self->waiter);
    bool recalled = !self->waiter.data;
    spin_unlock(&offers->lock);
    return recalled ? OFFER_RECALLED : outcome & ~OFFER_MADE;
}

/* Returns whether there were any. If the lock is taken, the next sample tries again. */
static bool recall_from(struct executor *executor)
{
    struct offers *offers = offers_of(executor);
    if (!spin_trylock(&offers->lock))
        return false;
    collect(offers);
    struct cogo_waiter *others = NULL;
    bool any = false;
    for (struct cogo_waiter *offer; (offer = offers->queue);) {
        waitq_remove(&offers->queue, offer);
        if (load_relaxed(&offer->task->executor) != executor) {
            waitq_push(&others, offer);
            continue;
        }
        any = true;
        if (((offer_recall *)offer->data)(offer->task))
            offer->data = NULL;
    }
    offers->queue = others;
    spin_unlock(&offers->lock);
    return any;
}

/* The next in line may be behind a hog as well. Each recall uses up a waiter of a stuck worker,
 * which runs no task that could add one, but its flag may be stale: hence the bound. */
void cogo_offers_recall(void)
{
    /* A simulation must not depend on real time. */
    if (cogo_driver)
        return;
    int64_t until = clock_now() + MILLISECOND;
    for (bool any = true; any && clock_now() < until;) {
        any = false;
        FOR_EACH_STAFFED_WORKER (worker)
            if (load_relaxed(&worker->stuck))
                any |= recall_from(&worker->executor);
    }
}

/* The tasks that they were made to do not exist in a child of fork. */
static void forget_offers(void)
{
    for (struct offers *each = lists; each < lists + LISTS; each++)
        *each = (struct offers){0};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_offers);
}
