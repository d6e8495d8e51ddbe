#include "hooks/pthread/lot.h"

#include "base/sys.h"
#include "sched/external.h"
#include "sched/run_queue.h"
#include "sched/thread_wait.h"

/* A signal handler cannot wait for a lock if its thread holds one. It sets MISSED instead, and the
 * holder then wakes every waiter in the bucket that can bear it. */
enum { LOCKED = 1, MISSED = 2 };

struct bucket cogo_lot[1 << LOT_BUCKET_BITS];

static THREAD_LOCAL volatile int locks_held;
/* During a fork, the parent. Other fork handlers unlock mutexes before the child's lot is reset. */
static THREAD_LOCAL pid_t forking;
static _Atomic bool lot_was_used;

static bool in_child_of_fork(void)
{
    return unlikely(forking) && forking != sys(SYS_getpid);
}

static void before_fork(void)
{
    forking = (pid_t)sys(SYS_getpid);
}

static void after_fork(void)
{
    if (in_child_of_fork() && atomic_exchange(&lot_was_used, false))
        for (struct bucket *each = cogo_lot; each < cogo_lot + ARRAY_LENGTH(cogo_lot); each++)
            if (load_relaxed(&each->lock) || load_relaxed(&each->waiters) ||
                load_relaxed(&each->reserved))
                *each = (struct bucket){0};
    forking = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork);
}

/* Returns false if it has left the waking to the holder. */
static bool lock(struct bucket *bucket, bool may_delegate)
{
    locks_held++;
    chaos_point();
    for (unsigned attempts = 0;; cogo_backoff(&attempts)) {
        uint32_t seen = load_relaxed(&bucket->lock);
        /* Seq_cst, twice: pairs with unlock, and keeps a try after the count that precedes it. */
        if (!seen && atomic_compare_exchange_strong(&bucket->lock, &seen, LOCKED))
            return true;
        if (may_delegate && atomic_compare_exchange_strong(&bucket->lock, &seen, LOCKED | MISSED)) {
            locks_held--;
            return false;
        }
    }
}

static const void *address_of(const struct cogo_waiter *waiter)
{
    return load_relaxed(&waiter->task->awaited);
}

static struct cogo_waiter *find(const struct bucket *bucket, const void *address)
{
    struct cogo_waiter *oldest = bucket->queues;
    while (oldest && address_of(oldest) != address)
        oldest = oldest->data;
    return oldest;
}

static void dequeue(struct bucket *bucket, struct cogo_waiter *waiter)
{
    struct cogo_waiter *before = NULL;
    struct cogo_waiter *oldest = bucket->queues;
    for (; address_of(oldest) != address_of(waiter); oldest = oldest->data)
        before = oldest;
    struct cogo_waiter *rest = oldest->data;
    waitq_remove(&oldest, waiter);
    if (oldest)
        oldest->data = rest;
    if (before)
        before->data = oldest ? oldest : rest;
    else
        bucket->queues = oldest ? oldest : rest;
    atomic_fetch_sub(&bucket->waiters, 1);
}

/* The oldest waiter that is not on the same worker as any of these tasks. */
static struct cogo_waiter *find_elsewhere(const struct bucket *bucket, const void *address,
                                          const struct task_list *tasks)
{
    struct cogo_waiter *oldest = find(bucket, address);
    for (struct cogo_waiter *each = oldest; each; each = each->next == oldest ? NULL : each->next) {
        const co_task *task = tasks->first;
        while (task && load_relaxed(&task->worker) != load_relaxed(&each->task->worker))
            task = task->next;
        if (!task)
            return each;
    }
    return NULL;
}

static bool is_held_up(const co_task *task)
{
    return task->kind != TASK_THREAD && load_relaxed(&load_relaxed(&task->worker)->stuck);
}

/* A waiter is pinned. If its worker is stuck it does not count, or the object might lie free while
 * the tasks of other workers wait. */
static int claim(struct bucket *bucket, const void *address, int most, struct task_list *claimed)
{
    int count = 0;
    bool held_up = false;
    while (count < most) {
        struct cogo_waiter *waiter =
            held_up ? find_elsewhere(bucket, address, claimed) : find(bucket, address);
        if (!waiter)
            break;
        dequeue(bucket, waiter);
        bool reserve = waiter->flags & LOT_STARVING && !load_relaxed(&bucket->reserved);
        if (!wait_claim(waiter->task, reserve ? LOT_RESERVED : LOT_WOKEN))
            continue;
        if (reserve) {
            store_relaxed(&bucket->reserved, address);
            bucket->reserved_on = load_relaxed(&waiter->task->worker);
        }
        task_list_push(claimed, waiter->task);
        held_up = most != EVERYONE && waiter->flags & LOT_COMPETES && is_held_up(waiter->task);
        count += !held_up;
    }
    return count;
}

/* It takes no lock unless it knows that it has not interrupted the runtime. */
static void wake(co_task *task)
{
    struct worker *worker = current_worker();
    if (task->kind == TASK_THREAD) {
        cogo_thread_wake(task);
    } else if (worker && running_task(worker) && !worker->no_switch &&
               !load_relaxed(&worker->queue_lock.owner_inside) && !locks_held &&
               hook_may_enter_runtime()) {
        cogo_wait_wake(task);
    } else {
        happens_before(resumption_token(task));
        external_enter();
        /* Only a task that is pinned there keeps a spare from retiring. */
        struct worker *last = load_relaxed(&task->worker);
        if (last->spare && !task_is_pinned(task))
            last = &cogo_scheduler.workers[last->index % cogo_scheduler.config.workers];
        cogo_inbox_send(last, task);
        external_leave();
    }
}

static void unlock_and_wake(struct bucket *bucket, struct task_list claimed)
{
    /* Seq_cst, twice: pairs with both exchanges in lock. */
    for (uint32_t held = LOCKED; !atomic_compare_exchange_strong(&bucket->lock, &held, 0);
         held = LOCKED) {
        atomic_exchange(&bucket->lock, LOCKED);
        for (struct cogo_waiter *oldest = bucket->queues, *next; oldest; oldest = next) {
            next = oldest->data;
            if (oldest->flags & LOT_RETRIES)
                claim(bucket, address_of(oldest), EVERYONE, &claimed);
        }
    }
    locks_held--;
    chaos_point();
    for (co_task *task; (task = task_list_pop(&claimed));)
        wake(task);
}

static void unlock(struct bucket *bucket)
{
    unlock_and_wake(bucket, (struct task_list){0});
}

int cogo_lot_wake(const void *address, int most)
{
    struct bucket *bucket = lot_bucket(address);
    if (in_child_of_fork() || !lock(bucket, locks_held > 0))
        return 0;
    struct task_list claimed = {0};
    int count = claim(bucket, address, most, &claimed);
    unlock_and_wake(bucket, claimed);
    return count;
}

struct bucket *cogo_lot_enter(const void *address)
{
    if (in_child_of_fork())
        after_fork();
    if (!load_relaxed(&lot_was_used))
        atomic_store(&lot_was_used, true);
    struct bucket *bucket = lot_bucket(address);
    atomic_fetch_add(&bucket->waiters, 1);
    lock(bucket, false);
    return bucket;
}

void cogo_lot_leave(struct bucket *bucket)
{
    atomic_fetch_sub(&bucket->waiters, 1);
    unlock(bucket);
}

void cogo_lot_release_all(struct bucket *bucket, const void *address)
{
    struct task_list claimed = {0};
    claim(bucket, address, EVERYONE, &claimed);
    atomic_fetch_sub(&bucket->waiters, 1);
    unlock_and_wake(bucket, claimed);
}

bool cogo_lot_has_task(struct bucket *bucket, const void *address)
{
    const struct cogo_waiter *oldest = find(bucket, address);
    return oldest && oldest->task->kind != TASK_THREAD;
}

void cogo_lot_queue(struct bucket *bucket, co_task *self, const struct lot_wait *wait)
{
    /* With a timeout, it is a common way to sleep. */
    if (wait->until.ns == NEVER && self->kind != TASK_THREAD)
        check_object_wait(wait->address, "a lock, condition, semaphore or futex");
    struct cogo_waiter *oldest = find(bucket, wait->address);
    struct cogo_waiter *waiter = wait_enqueue(self, &oldest, wait->reason, wait->address, false);
    waiter->flags = wait->flags;
    if (oldest == waiter) {
        waiter->data = bucket->queues;
        bucket->queues = waiter;
    }
    unlock(bucket);
}

static int64_t time_to(struct moment moment)
{
    struct timespec now;
    clock_gettime(moment.clock, &now);
    return moment.ns - timespec_ns(&now);
}

bool cogo_moment_has_passed(struct moment moment)
{
    return moment.ns != NEVER && time_to(moment) <= 0;
}

/* The wall clock may be set meanwhile, so it is read again at least once a second. */
static int64_t next_look(const struct lot_wait *wait)
{
    int64_t deadline = wait->until.ns;
    if (wait->until.clock != CLOCK_MONOTONIC && deadline != NEVER)
        deadline = co_after(earlier(time_to(wait->until), SECOND)).ns;
    return wait->look_again ? earlier(deadline, co_after(wait->look_again).ns) : deadline;
}

enum lot_outcome cogo_lot_park(co_task *self, const struct lot_wait *wait)
{
    struct bucket *bucket = lot_bucket(wait->address);
    for (;;) {
        int outcome = cogo_wait_park(self, next_look(wait));
        if (outcome >= 0)
            return (enum lot_outcome)outcome;
        bool late = cogo_moment_has_passed(wait->until);
        lock(bucket, false);
        /* A waker that could not claim the wait has dropped the waiter, and that counts. */
        bool queued = self->waiter.next != NULL;
        bool stays = queued && !late && !wait->look_again && outcome == -ETIMEDOUT;
        if (stays)
            wait_begin(self, wait->reason, wait->address, false);
        else if (queued)
            dequeue(bucket, &self->waiter);
        unlock(bucket);
        if (outcome == -ENOMEM)
            co_gosched();
        if (!stays)
            return late ? LOT_TIMED_OUT : LOT_WOKEN;
    }
}

int cogo_lot_await(co_task *self, struct lot_wait wait, bool polls, int (*attempt)(void *object),
                   void *object)
{
    wait.flags = LOT_RETRIES | LOT_COMPETES;
    task_enter_hook(self);
    int result;
    for (;;) {
        bool late = cogo_moment_has_passed(wait.until);
        struct bucket *bucket = cogo_lot_enter(wait.address);
        result = attempt(object);
        if (result != EBUSY || late) {
            cogo_lot_leave(bucket);
            break;
        }
        if (polls)
            lot_poll(&wait);
        cogo_lot_queue(bucket, self, &wait);
        cogo_lot_park(self, &wait);
    }
    task_leave_hook(self);
    return result == EBUSY ? ETIMEDOUT : result;
}
