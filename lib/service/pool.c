/* A pool has as many places as its cap. A place is free, holds an idle resource, or belongs to one
 * caller, who may be making, checking, using or destroying the resource in it. Callbacks thus run
 * without the lock, and the cap holds meanwhile.
 *
 * Acquirers wait only while every place belongs to a caller. A place that comes back goes straight
 * to the oldest waiter, with its resource if it has one, so no newcomer can take it first. It is
 * only offered to a pinned waiter (sched/offer.h).
 *
 * Idle resources lie in a ring, in the order of their release. Acquirers take the newest, so those
 * that the load does not need grow old. A task, the reaper, destroys them as they expire. It ends
 * when it wakes to find none. It is woken for that once the pool has no resource at all, but not
 * when the last idle one is acquired, which would cost a spawn for each release. */
#include "base/memory.h"
#include "sched/offer.h"
#include "sched/spawn.h"

#include <cogo/pool.h>

struct place {
    bool filled;
    void *resource;
    int64_t released_at;
};

/* The outcomes of an acquirer's wait. With a resource, the task's `value` is that. */
enum { GIVEN_RESOURCE, GIVEN_EMPTY_PLACE, CLOSED };

struct co_pool {
    co_pool_config config;

    struct spinlock lock; /* guards the rest */
    bool closed;
    bool has_reaper;
    uint8_t reaper_epoch; /* cogo_fork_epoch when it was started */
    co_pool_stats stats;  /* its `waiters` is the length of `acquirers` */
    size_t awaiting;      /* callers in await_place, whether served or not */
    size_t vacating;      /* places that will come back once their resource is destroyed */
    size_t oldest;        /* an index into `idle` */
    struct cogo_waiter *acquirers;
    struct cogo_waiter *reaper; /* while it sleeps */
    struct cogo_waiter *freer;
    struct place idle[];
};

/* A child of fork does not have the parent's. */
static bool has_reaper(const co_pool *pool)
{
    return pool->has_reaper && pool->reaper_epoch == cogo_fork_epoch;
}

static bool is_unused(const co_pool *pool)
{
    return !pool->stats.in_use && !pool->awaiting && !has_reaper(pool);
}

/* The pool may be freed from then on. */
static void unlock_and_wake(co_pool *pool, struct task_list claimed)
{
    happens_before(&pool->freer);
    if (is_unused(pool))
        waitq_claim_all(&pool->freer, &claimed);
    spin_unlock(&pool->lock);
    cogo_wait_wake_all(claimed);
}

static struct place *idle_place(co_pool *pool, uint64_t age_rank)
{
    return &pool->idle[(pool->oldest + age_rank) % (size_t)pool->config.max_resources];
}

static struct place take_newest(co_pool *pool)
{
    pool->stats.in_use++;
    struct place *place = idle_place(pool, --pool->stats.idle);
    happens_after(place);
    return *place;
}

static struct place take_oldest(co_pool *pool)
{
    struct place *place = idle_place(pool, 0);
    pool->oldest = (size_t)(idle_place(pool, 1) - pool->idle);
    pool->stats.in_use++;
    pool->stats.idle--;
    happens_after(place);
    return *place;
}

static void leave_queue(co_pool *pool, struct cogo_waiter *waiter)
{
    pool->stats.waiters -= waiter->next != NULL;
    waitq_remove(&pool->acquirers, waiter);
}

static offer_recall recall;

/* Under the lock. Returns false if nobody waits. */
static bool hand_over(co_pool *pool, int outcome, void *resource, struct task_list *claimed)
{
    for (struct cogo_waiter *waiter; (waiter = pool->acquirers);) {
        leave_queue(pool, waiter);
        if (wait_claim(waiter->task, outcome)) {
            waiter->task->value = resource;
            happens_before(&waiter->task->value);
            if (outcome != CLOSED)
                offer_make(waiter->task, recall);
            task_list_push(claimed, waiter->task);
            return true;
        }
    }
    return false;
}

/* Under the lock. Returns true if nobody waits, so that the resource is idle now. */
static bool put_back(co_pool *pool, void *resource, struct task_list *claimed)
{
    if (hand_over(pool, GIVEN_RESOURCE, resource, claimed))
        return false;
    struct place *place = idle_place(pool, pool->stats.idle++);
    bool timed = pool->config.idle_timeout || pool->config.check_after;
    *place = (struct place){true, resource, timed ? clock_now() : 0};
    happens_before(place);
    pool->stats.in_use--;
    return true;
}

/* This starts no reaper, as the task is going to take a resource if any is idle. Once the pool is
 * closed nobody else wants the place, and the monitor cannot destroy what is in it. */
static bool recall(co_task *task)
{
    co_pool *pool = offer_object(task);
    struct task_list claimed = {0};
    spin_lock(&pool->lock);
    bool recalls = !pool->closed;
    happens_after(&task->value);
    if (recalls && offer_outcome(task) == GIVEN_RESOURCE)
        put_back(pool, task->value, &claimed);
    else if (recalls && !hand_over(pool, GIVEN_EMPTY_PLACE, NULL, &claimed))
        pool->stats.in_use--;
    unlock_and_wake(pool, claimed);
    return recalls;
}

/* Called with the lock, which it drops. Gives back the caller's place, which has no resource. */
static void vacate_and_unlock(co_pool *pool)
{
    struct task_list claimed = {0};
    if (!hand_over(pool, GIVEN_EMPTY_PLACE, NULL, &claimed))
        pool->stats.in_use--;
    if (!pool->stats.in_use && !pool->stats.idle)
        waitq_claim_all(&pool->reaper, &claimed);
    unlock_and_wake(pool, claimed);
}

static void vacate(co_pool *pool)
{
    spin_lock(&pool->lock);
    vacate_and_unlock(pool);
}

/* The caller keeps the place. */
static void destroy(co_pool *pool, void *resource)
{
    if (pool->config.destroy) {
        int saved = errno;
        co_shield_begin();
        pool->config.destroy(pool->config.context, resource);
        co_shield_end();
        errno = saved;
    }
    spin_lock(&pool->lock);
    pool->stats.destroyed++;
    spin_unlock(&pool->lock);
}

/* Called with the lock, which it drops. Destroys the resource, and gives back its place. */
static void discard(co_pool *pool, void *resource)
{
    pool->vacating++;
    spin_unlock(&pool->lock);
    destroy(pool, resource);
    spin_lock(&pool->lock);
    pool->vacating--;
    vacate_and_unlock(pool);
}

/* Locks the pool for a caller that gives a resource back. */
static void lock_for_return(co_pool *pool)
{
    if (!pool)
        cogo_fatal(wait_self(), "a resource was given back to a NULL pool");
    spin_lock(&pool->lock);
    if (!pool->stats.in_use)
        cogo_fatal(wait_self(), "more resources were given back to a pool than were acquired");
}

void co_pool_discard(co_pool *pool, void *resource)
{
    lock_for_return(pool);
    discard(pool, resource);
}

static int64_t expiry(const co_pool *pool, const struct place *place)
{
    int64_t timeout = pool->config.idle_timeout;
    return timeout && timeout < NEVER - place->released_at ? place->released_at + timeout : NEVER;
}

/* Ends early when the runtime stops, or has no room for its timer. The next release starts another,
 * and meanwhile acquirers refuse what has expired. */
static void *reap(void *arg)
{
    co_pool *pool = arg;
    co_task *self = wait_self();
    spin_lock(&pool->lock);
    for (int error = 0; pool->stats.idle && !pool->closed && (!error || error == -ETIMEDOUT);) {
        int64_t until = expiry(pool, idle_place(pool, 0));
        if (deadline_has_passed(until)) {
            discard(pool, take_oldest(pool).resource);
            spin_lock(&pool->lock);
            continue;
        }
        wait_enqueue(self, &pool->reaper, WAIT_TIMER, NULL, true);
        spin_unlock(&pool->lock);
        internal_task_dozes();
        error = cogo_wait_park(self, until);
        internal_task_rouses();
        spin_lock(&pool->lock);
        waitq_remove(&pool->reaper, &self->waiter);
    }
    pool->has_reaper = false;
    unlock_and_wake(pool, (struct task_list){0});
    return NULL;
}

/* The caller has set `has_reaper`, which keeps the pool from being freed. */
static void start_reaper(co_pool *pool)
{
    struct spawn_request request = {.attr = &(co_attr){.name = "pool reaper"},
                                    .fn = reap,
                                    .arg = pool,
                                    .internal = true,
                                    .site = __builtin_return_address(0)};
    if (!cogo_spawn(&request))
        return;
    spin_lock(&pool->lock);
    pool->has_reaper = false;
    unlock_and_wake(pool, (struct task_list){0});
}

void co_pool_release(co_pool *pool, void *resource)
{
    lock_for_return(pool);
    if (pool->closed) {
        discard(pool, resource);
        return;
    }
    struct task_list claimed = {0};
    bool is_idle = put_back(pool, resource, &claimed);
    bool needs_reaper = is_idle && pool->config.idle_timeout && !has_reaper(pool);
    if (needs_reaper) {
        pool->has_reaper = true;
        pool->reaper_epoch = cogo_fork_epoch;
    }
    unlock_and_wake(pool, claimed);
    if (needs_reaper)
        start_reaper(pool);
}

/* Under the lock. Returns 0, -EPIPE, or -EAGAIN if every place belongs to a caller. */
static int try_place(co_pool *pool, struct place *place)
{
    if (pool->closed)
        return -EPIPE;
    if (pool->stats.idle)
        *place = take_newest(pool);
    else if (pool->stats.in_use < (uint64_t)pool->config.max_resources)
        pool->stats.in_use++;
    else
        return -EAGAIN;
    return 0;
}

/* Called with the lock, which it drops. A waiter whose place was recalled goes to the front. */
static int await_place(co_pool *pool, co_task *self, int64_t deadline, struct place *place)
{
    pool->awaiting++;
    pool->stats.waits++;
    int error = -EAGAIN;
    for (bool recalled = false; error == -EAGAIN; recalled = true) {
        wait_enqueue(self, &pool->acquirers, WAIT_SEMAPHORE, pool, true);
        pool->stats.waiters++;
        if (recalled)
            pool->acquirers = &self->waiter;
        spin_unlock(&pool->lock);
        int outcome = offer_park(self, deadline);
        spin_lock(&pool->lock);
        leave_queue(pool, &self->waiter);
        if (outcome == GIVEN_RESOURCE)
            *place = (struct place){true, self->value, clock_now()};
        if (outcome == OFFER_RECALLED)
            error = try_place(pool, place);
        else
            error = outcome == CLOSED ? -EPIPE : outcome < 0 ? outcome : 0;
    }
    pool->awaiting--;
    unlock_and_wake(pool, (struct task_list){0});
    return error;
}

/* Under the lock. A waiter that is next in line for a place that is being vacated waits for no
 * user. Nor does one whose wait has ended and that has yet to run, but only the front of the queue
 * is searched for those, so that a refusal stays cheap. */
static bool has_too_many_waiters(co_pool *pool)
{
    int most = pool->config.max_waiters;
    if (!most)
        return false;
    while (pool->acquirers && load_relaxed(&pool->acquirers->task->state) < TASK_WAITING)
        leave_queue(pool, pool->acquirers);
    return pool->stats.waiters >= pool->vacating + (most == CO_NO_WAITERS ? 0 : (size_t)most);
}

/* *place comes in empty. */
static int take_place(co_pool *pool, co_task *self, int64_t deadline, struct place *place)
{
    spin_lock(&pool->lock);
    int error = try_place(pool, place);
    if (error == -EAGAIN && has_too_many_waiters(pool)) {
        pool->stats.refusals++;
        error = -EBUSY;
    } else if (error == -EAGAIN && deadline_has_passed(deadline)) {
        error = -ETIMEDOUT;
    } else if (error == -EAGAIN) {
        return await_place(pool, self, deadline, place);
    }
    spin_unlock(&pool->lock);
    return error;
}

static bool is_fit(const co_pool *pool, const struct place *place)
{
    const co_pool_config *config = &pool->config;
    if (deadline_has_passed(expiry(pool, place)))
        return false;
    if (!config->check ||
        (config->check_after && clock_now() - place->released_at < config->check_after))
        return true;
    return config->check(config->context, place->resource);
}

/* Swaps the caller's empty place for one with an idle resource, if there is any. */
static void trade_up(co_pool *pool, struct place *place)
{
    spin_lock(&pool->lock);
    if (pool->stats.idle) {
        *place = take_newest(pool);
        pool->stats.in_use--;
    }
    spin_unlock(&pool->lock);
}

/* Sees that the caller's place holds a resource that is fit for use. */
static int fill(co_pool *pool, struct place *place)
{
    while (place->filled) {
        if (is_fit(pool, place))
            return 0;
        destroy(pool, place->resource);
        place->filled = false;
        /* A caller that cannot wait would fail every check, and so empty the pool. */
        int error = co_limit_checkpoint();
        if (error)
            return error;
        trade_up(pool, place);
    }
    int error = pool->config.create(pool->config.context, &place->resource);
    spin_lock(&pool->lock);
    pool->stats.created += !error;
    spin_unlock(&pool->lock);
    return error;
}

int co_pool_acquire(co_pool *pool, void **resource, co_deadline deadline)
{
    if (!pool || !resource)
        return -EINVAL;
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    struct place place = {0};
    int error = take_place(pool, self, wait_deadline(self, deadline), &place);
    if (error)
        return error;
    int saved = errno;
    co_deadline outer = co_limit_begin(deadline);
    error = fill(pool, &place);
    co_limit_end(outer);
    errno = saved;
    if (error)
        vacate(pool);
    else
        *resource = place.resource;
    return error;
}

void co_pool_close(co_pool *pool)
{
    if (!pool)
        return;
    struct task_list claimed = {0};
    spin_lock(&pool->lock);
    pool->closed = true;
    while (hand_over(pool, CLOSED, NULL, &claimed))
        continue;
    waitq_claim_all(&pool->reaper, &claimed);
    /* As one more user, the caller keeps another from freeing the pool under it. */
    pool->stats.in_use++;
    while (pool->stats.idle) {
        struct place place = take_oldest(pool);
        unlock_and_wake(pool, claimed);
        claimed = (struct task_list){0};
        co_pool_discard(pool, place.resource);
        spin_lock(&pool->lock);
    }
    pool->stats.in_use--;
    unlock_and_wake(pool, claimed);
}

void co_pool_free(co_pool *pool)
{
    if (!pool)
        return;
    co_pool_close(pool);
    co_task *self = wait_self();
    spin_lock(&pool->lock);
    bool unused = is_unused(pool);
    if (!unused)
        wait_enqueue(self, &pool->freer, WAIT_SEMAPHORE, pool, false);
    spin_unlock(&pool->lock);
    if (!unused)
        cogo_wait_park(self, NEVER);
    happens_after(&pool->freer);
    cogo_free(pool);
}

static bool is_valid(const co_pool_config *config)
{
    for (size_t i = 0; i < ARRAY_LENGTH(config->reserved); i++)
        if (config->reserved[i])
            return false;
    return config->create && config->max_resources > 0 && config->max_waiters >= CO_NO_WAITERS &&
           config->idle_timeout >= 0 && config->check_after >= 0;
}

int co_pool_new(co_pool **pool, const co_pool_config *config)
{
    if (!pool || !config || !is_valid(config))
        return -EINVAL;
    check_object_wait(config->context, "a pool's context");
    *pool = cogo_alloc(sizeof **pool + (size_t)config->max_resources * sizeof(struct place));
    if (!*pool)
        return -ENOMEM;
    **pool = (co_pool){.config = *config};
    return 0;
}

int co_pool_stats_read(co_pool *pool, co_pool_stats *stats)
{
    if (!pool || !stats)
        return -EINVAL;
    spin_lock(&pool->lock);
    co_pool_stats copy = pool->stats;
    spin_unlock(&pool->lock);
    *stats = copy;
    return 0;
}
