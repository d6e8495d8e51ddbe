#include "hooks/pthread/lot.h"

#include "base/sys.h"
#include "signals/own_signals.h"
#include "sync/address_queues.h"

#define STARVING MILLISECOND
/* The monitor recalls a reservation from a stuck worker. Nobody watches a libco thread, though, and
 * an unpinned waiter finds no worker if all are stuck and there are no spares. */
#define LONGEST_RESERVATION (100 * MILLISECOND)
#define LONGEST_POLL (10 * MILLISECOND)
#define POLL_SHARE (50 * MICROSECOND)

/* A signal handler cannot wait for a lock, as its own thread may hold one. It sets MISSED instead,
 * and the holder then wakes every waiter in the bucket that can bear it. */
enum { LOCKED = 1, MISSED = 2 };

struct bucket cogo_lot[1 << LOT_BUCKET_BITS];

static THREAD_LOCAL volatile int locks_held;
/* During a fork, the parent. Other fork handlers unlock mutexes before the child's lot is reset. */
static THREAD_LOCAL pid_t forking;
static _Atomic bool lot_was_used, releases_are_distrusted;
static _Atomic int64_t pollers;

static bool in_child_of_fork(void)
{
    return unlikely(forking) && forking != sys(SYS_getpid);
}

bool cogo_is_forking(void)
{
    return forking != 0;
}

static void before_fork(void)
{
    forking = (pid_t)sys(SYS_getpid);
}

static void after_fork(void)
{
    if (in_child_of_fork() && atomic_exchange(&lot_was_used, false)) {
        store_relaxed(&pollers, 0);
        for (struct bucket *each = cogo_lot; each < cogo_lot + ARRAY_LENGTH(cogo_lot); each++)
            if (load_relaxed(&each->lock) || load_relaxed(&each->waiters) ||
                load_relaxed(&each->reserved))
                *each = (struct bucket){0};
    }
    forking = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork);
}

static bool is_interrupting(void)
{
    return locks_held > 0 || cogo_hook_thread.in_handler;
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

/* Returns whether the address has other waiters. */
static bool dequeue(struct bucket *bucket, void **link, struct cogo_waiter *waiter)
{
    atomic_fetch_sub(&bucket->waiters, 1);
    return queue_remove(link, waiter);
}

/* How long the bucket's reservation still holds, or 0. */
static int64_t reserved_for(const struct bucket *bucket)
{
    int64_t left =
        load_relaxed(&bucket->reserved) ? load_relaxed(&bucket->reserved_until) - clock_now() : 0;
    return left > 0 ? left : 0;
}

static void end_reservation(struct bucket *bucket, const void *address)
{
    if (load_relaxed(&bucket->reserved) == address)
        store_relaxed(&bucket->reserved, NULL);
}

/* Which of the waiters that a release wakes are given more than a turn to try. */
enum favour { FAVOUR_NOBODY, FAVOUR_STARVING, FAVOUR_ANYBODY };

static enum lot_outcome grant(struct bucket *bucket, const struct lot_release *release,
                              const struct cogo_waiter *waiter)
{
    /* A late poster may find that its semaphore's memory has become another kind of object. */
    if (release->handover && load_relaxed(&waiter->task->reason) == WAIT_SEMAPHORE)
        return release->handover->take((void *)release->address) ? LOT_HANDED_OVER : LOT_WOKEN;
    if (!(waiter->flags & LOT_RESERVES) || reserved_for(bucket))
        return LOT_WOKEN;
    store_relaxed(&bucket->reserved_until, clock_now() + LONGEST_RESERVATION);
    store_relaxed(&bucket->reserved, release->address);
    return LOT_RESERVED;
}

static offer_recall recall;

/* 0 stands for all. */
static uint32_t bits_of(const struct cogo_waiter *waiter)
{
    return waiter->flags & LOT_COMPETES ? 0 : (uint32_t)waiter->outcome;
}

static int claim(struct bucket *bucket, const struct lot_release *release, enum favour favour,
                 struct task_list *claimed)
{
    void **link = queue_find(&bucket->queues, release->address);
    struct cogo_waiter *next = *link;
    const struct cogo_waiter *newest = next ? next->previous : NULL;
    int count = 0;
    for (struct cogo_waiter *waiter; (waiter = next) && count < release->most;) {
        next = waiter == newest ? NULL : waiter->next;
        if (release->bits && bits_of(waiter) && !(release->bits & bits_of(waiter)))
            continue;
        bool others_wait = dequeue(bucket, link, waiter);
        co_task *task = waiter->task;
        if (!wait_claim(task, LOT_WOKEN))
            continue;
        if (favour == FAVOUR_ANYBODY || (favour == FAVOUR_STARVING && waiter->flags & LOT_STARVING))
            wait_change_outcome(task, (int)grant(bucket, release, waiter));
        if (release->handover && task->outcome == LOT_HANDED_OVER)
            offer_make(task, release->handover->give_back);
        else if (task->outcome == LOT_RESERVED || (others_wait && release->most != EVERYONE))
            offer_make(task, recall);
        task_list_push(claimed, task);
        count++;
    }
    return count;
}

static void claim_one(struct bucket *bucket, const void *address, enum favour favour,
                      struct task_list *claimed)
{
    claim(bucket, &(struct lot_release){address, .most = 1}, favour, claimed);
}

static void claim_all(struct bucket *bucket, const void *address, struct task_list *claimed)
{
    claim(bucket, &(struct lot_release){address, .most = EVERYONE}, FAVOUR_NOBODY, claimed);
}

static COLD void claim_those_that_retry(struct bucket *bucket, struct task_list *claimed)
{
    void *kept = NULL;
    for (struct cogo_waiter *oldest; (oldest = bucket->queues);) {
        if (oldest->flags & LOT_RETRIES) {
            claim_all(bucket, queue_address(oldest), claimed);
            continue;
        }
        queue_unlink(&bucket->queues);
        queue_replace(queue_find(&kept, queue_address(oldest)), oldest);
    }
    bucket->queues = kept;
}

static void unlock_and_wake(struct bucket *bucket, struct task_list claimed)
{
    /* Seq_cst, twice: pairs with both exchanges in lock. */
    for (uint32_t held = LOCKED; !atomic_compare_exchange_strong(&bucket->lock, &held, 0);
         held = LOCKED) {
        atomic_exchange(&bucket->lock, LOCKED);
        claim_those_that_retry(bucket, &claimed);
    }
    locks_held--;
    chaos_point();
    for (co_task *task; (task = task_list_pop(&claimed));)
        cogo_wait_wake_from_anywhere(task, locks_held || !hook_may_enter_runtime());
}

static void unlock(struct bucket *bucket)
{
    unlock_and_wake(bucket, (struct task_list){0});
}

/* The task stays woken, and only loses its reservation. */
static bool recall(co_task *task)
{
    const void *address = offer_object(task);
    struct bucket *bucket = lot_bucket(address);
    struct task_list claimed = {0};
    lock(bucket, false);
    if (offer_outcome(task) == LOT_RESERVED) {
        end_reservation(bucket, address);
        claim_one(bucket, lot_other_queue(address), FAVOUR_NOBODY, &claimed);
    }
    struct lot_release release = {address, 1, bits_of(&task->waiter), NULL};
    /* The bit set of the futex's wake is not known any more, so any waiter might have been next. */
    if (release.bits && release.bits != UINT32_MAX)
        release.most = EVERYONE;
    claim(bucket, &release, FAVOUR_STARVING, &claimed);
    unlock_and_wake(bucket, claimed);
    return true;
}

int cogo_lot_release(const struct lot_release *release)
{
    struct bucket *bucket = lot_bucket(release->address);
    if (in_child_of_fork() || !lock(bucket, is_interrupting()))
        return 0;
    struct task_list claimed = {0};
    /* Whoever has the reservation is yet to try, and answers for the other waiters. */
    bool reserved =
        lot_is_reserved(release->address) || lot_is_reserved(lot_other_queue(release->address));
    int count = reserved ? 0 : claim(bucket, release, FAVOUR_STARVING, &claimed);
    unlock_and_wake(bucket, claimed);
    return count;
}

int cogo_lot_wake(const void *address, int most)
{
    return cogo_lot_release(&(struct lot_release){address, .most = most});
}

void cogo_lot_give_way(const void *address)
{
    if (on_executor() || forking || is_interrupting() || in_vfork_child())
        return;
    int64_t until = load_relaxed(&lot_bucket(address)->reserved_until);
    for (unsigned attempts = 0; lot_is_reserved(address) && clock_now() < until;)
        cogo_backoff(&attempts);
}

bool cogo_lot_distrust_releases(void)
{
    /* Seq_cst: this is a release of every object, and cogo_lot_trusts_releases is its try. */
    if (atomic_exchange(&releases_are_distrusted, true))
        return false;
    for (struct bucket *each = cogo_lot; each < cogo_lot + ARRAY_LENGTH(cogo_lot); each++) {
        if (!atomic_load(&each->waiters) || in_child_of_fork())
            continue;
        struct task_list claimed = {0};
        lock(each, false);
        claim_those_that_retry(each, &claimed);
        unlock_and_wake(each, claimed);
    }
    return true;
}

bool cogo_lot_trusts_releases(void)
{
    return !atomic_load(&releases_are_distrusted);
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

static void leave(struct bucket *bucket, struct task_list claimed)
{
    atomic_fetch_sub(&bucket->waiters, 1);
    unlock_and_wake(bucket, claimed);
}

void cogo_lot_leave(struct bucket *bucket)
{
    leave(bucket, (struct task_list){0});
}

void cogo_lot_release_all(struct bucket *bucket, const void *address)
{
    struct task_list claimed = {0};
    claim_all(bucket, address, &claimed);
    leave(bucket, claimed);
}

static bool shares_identity(const co_task *task)
{
    return task->kind != TASK_THREAD && task->identity->is_home;
}

bool cogo_lot_has_sharing_task(const void *address)
{
    if (!lot_may_hold(address))
        return false;
    struct bucket *bucket = cogo_lot_enter(address);
    const struct cogo_waiter *oldest = *queue_find(&bucket->queues, address);
    bool found =
        oldest && (shares_identity(oldest->task) || shares_identity(oldest->previous->task));
    cogo_lot_leave(bucket);
    return found;
}

/* A waiter that competes leaves the polling to the oldest, unless a hog could keep the waiter ahead
 * of it from running and not this one. */
static bool must_poll(const struct cogo_waiter *oldest, const struct cogo_waiter *waiter)
{
    const co_task *ahead = waiter->previous->task;
    return !(waiter->flags & LOT_COMPETES) || waiter == oldest ||
           !(oldest->flags & LOT_IS_POLLING) ||
           (task_is_pinned(ahead) &&
            !(task_is_pinned(waiter->task) &&
              load_relaxed(&ahead->executor) == load_relaxed(&waiter->task->executor)));
}

/* The intervals grow with the number of pollers, which bounds the time that polling takes up. A
 * waiter that does not compete returns to the program each time, and so starts with the longest. */
static int64_t next_interval(const struct lot_wait *wait)
{
    int64_t doubled = 2 * wait->look_again + 50 * MICROSECOND;
    int64_t own = wait->flags & LOT_COMPETES ? earlier(doubled, LONGEST_POLL) : LONGEST_POLL;
    return own + load_relaxed(&pollers) * POLL_SHARE;
}

/* For a waiter that was woken in vain: the first one that came after it, or NULL if none did. Those
 * that came before it were woken at about the same time, and so are few. */
static struct cogo_waiter *first_later(struct cogo_waiter *oldest, uint32_t arrival)
{
    enum { FARTHEST = 16 };
    struct cogo_waiter *each = oldest;
    for (int i = 0; each && i < FARTHEST && (int32_t)(arrival - (uint32_t)each->outcome) > 0; i++)
        each = each->next == oldest ? NULL : each->next;
    return each;
}

static void enqueue(struct bucket *bucket, co_task *self, struct lot_wait *wait,
                    struct task_list claimed)
{
    /* With a timeout, it is a common way to sleep. */
    if (wait->until.ns == NEVER && self->kind != TASK_THREAD)
        check_object_wait(wait->address, "a lock, condition, semaphore or futex");
    if (wait->flags & LOT_RETRIES && !cogo_lot_trusts_releases())
        wait->flags |= LOT_POLLS;
    void **link = queue_find(&bucket->queues, wait->address);
    struct cogo_waiter *oldest = *link;
    struct cogo_waiter *later =
        wait->flags & LOT_HAS_TRIED ? first_later(oldest, wait->bits) : NULL;
    /* The queue is a ring, so its end lies just before whichever waiter is taken for its start. */
    struct cogo_waiter *start = later ? later : oldest;
    struct cogo_waiter *waiter = wait_enqueue(self, &start, wait->reason, wait->address, false);
    waiter->flags = wait->flags;
    waiter->outcome = (int)wait->bits;
    queue_replace(link, later == oldest ? waiter : oldest);

    wait->polls = wait->flags & LOT_POLLS && must_poll(*link, waiter);
    waiter->flags |= wait->polls ? LOT_IS_POLLING : 0;
    if (wait->polls)
        wait->look_again = next_interval(wait);
    else
        wait->look_again = wait->flags & LOT_COMPETES ? reserved_for(bucket) : 0;
    unlock_and_wake(bucket, claimed);
}

void cogo_lot_queue(struct bucket *bucket, co_task *self, struct lot_wait *wait)
{
    enqueue(bucket, self, wait, (struct task_list){0});
}

/* The wall clock may be set meanwhile, so it is read again at least once a second. */
static int64_t next_look(const struct lot_wait *wait)
{
    int64_t deadline = wait->until.ns;
    if (wait->until.clock != CLOCK_MONOTONIC && deadline != NEVER)
        deadline = co_after(earlier(time_to_moment(wait->until), SECOND)).ns;
    return wait->look_again ? earlier(deadline, co_after(wait->look_again).ns) : deadline;
}

static int park_once(co_task *self, const struct lot_wait *wait)
{
    if (wait->polls)
        atomic_fetch_add_explicit(&pollers, 1, memory_order_relaxed);
    int outcome = offer_park(self, next_look(wait));
    if (wait->polls)
        atomic_fetch_sub_explicit(&pollers, 1, memory_order_relaxed);
    return outcome == OFFER_RECALLED ? LOT_WOKEN : outcome;
}

/* Otherwise a waiter whose time to look has come keeps its place, and waits to be woken. */
static bool must_look_again(const struct bucket *bucket, const struct lot_wait *wait,
                            const struct cogo_waiter *oldest, const struct cogo_waiter *waiter)
{
    return wait->polls ? must_poll(oldest, waiter)
                       : load_relaxed(&bucket->reserved) && !reserved_for(bucket);
}

enum lot_outcome cogo_lot_park(co_task *self, struct lot_wait *wait)
{
    struct bucket *bucket = lot_bucket(wait->address);
    for (;;) {
        int outcome = park_once(self, wait);
        if (outcome >= 0)
            return (enum lot_outcome)outcome;
        /* A waiter that does not retry must keep its place. */
        if (outcome == -EINTR && !(wait->flags & LOT_RETRIES) && cogo_run_handlers_in_place(self))
            outcome = -ETIMEDOUT;
        bool late = moment_has_passed(wait->until);
        lock(bucket, false);
        /* A waker that could not claim the wait has dropped the waiter, and that counts. */
        bool queued = self->waiter.next != NULL;
        void **link = queue_find(&bucket->queues, wait->address);
        if (queued && wait->look_again && !must_look_again(bucket, wait, *link, &self->waiter)) {
            wait->look_again = 0;
            wait->polls = false;
            self->waiter.flags &= ~LOT_IS_POLLING;
        }
        bool stays = queued && !late && !wait->look_again && outcome == -ETIMEDOUT;
        if (stays)
            wait_begin(self, wait->reason, wait->address, false);
        else if (queued)
            dequeue(bucket, link, &self->waiter);
        unlock(bucket);
        if (outcome == -ENOMEM)
            co_gosched();
        if (!stays)
            return late ? LOT_TIMED_OUT : outcome == -EINTR ? LOT_INTERRUPTED : LOT_WOKEN;
    }
}

void cogo_lot_withdraw(co_task *self)
{
    struct bucket *bucket = lot_bucket(load_relaxed(&self->awaited));
    lock(bucket, false);
    if (self->waiter.next)
        dequeue(bucket, queue_find(&bucket->queues, load_relaxed(&self->awaited)), &self->waiter);
    unlock(bucket);
}

/* As a waiter leaves with `result`. The others may have relied on it to poll, or to release. */
static void pass_on(struct bucket *bucket, const struct lot_wait *wait, int result,
                    struct task_list *claimed)
{
    if (!result && wait->flags & LOT_SHARES)
        claim_one(bucket, wait->address, FAVOUR_ANYBODY, claimed);
    else if (wait->flags & LOT_HAS_TRIED && (result || wait->flags & LOT_POLLS))
        claim_one(bucket, wait->address, FAVOUR_NOBODY, claimed);
}

int cogo_lot_await(co_task *self, struct lot_wait wait, bool polls, int (*attempt)(void *object),
                   void *object)
{
    int flags = wait.flags | LOT_RETRIES | LOT_COMPETES | (polls ? LOT_POLLS : 0);
    int64_t began = wait.began ? wait.began : clock_now();
    wait.bits = (uint32_t)(began / MICROSECOND);
    task_enter_hook(self);
    for (enum lot_outcome outcome = LOT_WOKEN;;) {
        bool late = moment_has_passed(wait.until);
        struct task_list claimed = {0};
        struct bucket *bucket = cogo_lot_enter(wait.address);
        if (outcome == LOT_RESERVED)
            end_reservation(bucket, wait.address);
        int result = outcome == LOT_HANDED_OVER ? 0 : attempt(object);
        if (result && outcome == LOT_RESERVED)
            claim_one(bucket, lot_other_queue(wait.address), FAVOUR_NOBODY, &claimed);
        if (late || (result != EBUSY && result != LOT_BUSY_UNSEEN)) {
            wait.flags |= flags;
            pass_on(bucket, &wait, result, &claimed);
            leave(bucket, claimed);
            task_leave_hook(self);
            return result == EBUSY || result == LOT_BUSY_UNSEEN ? ETIMEDOUT : result;
        }
        if (unlikely(outcome == LOT_INTERRUPTED || jump_is_pending(self))) {
            wait.flags |= flags;
            pass_on(bucket, &wait, result, &claimed);
            leave(bucket, claimed);
            if (flags & LOT_GIVES_EINTR) {
                task_step_out_of_hook(self);
                return EINTR;
            }
            cogo_hook_divert(self, false);
            outcome = LOT_WOKEN;
            continue;
        }
        wait.flags = flags | (result == LOT_BUSY_UNSEEN ? LOT_POLLS : 0);
        enqueue(bucket, self, &wait, claimed);
        outcome = cogo_lot_park(self, &wait);
        flags |= LOT_HAS_TRIED | (clock_now() - began >= STARVING ? LOT_STARVING : 0);
    }
}
