/* The parking lot leaves no waiter behind a free object, and neither do offers to a waiter that
 * cannot run. The objects are stand-ins for libc's, and so is the park. */
#include "hooks/hook.h"

#include "explorer.h"

/* The lot is compiled here, so that only one bucket is part of the state, and so that each of the
 * explorer's threads has its own count of locks. Its declarations become those of functions. */
#undef THREAD_LOCAL
#define THREAD_LOCAL
#define cogo_lot (*the_lot())
#define locks_held (*locks_held_here())
#define constructor unused
#include "hooks/pthread/lot.c" // NOLINT(bugprone-suspicious-include)

#include <cogo/mutex.h>

/* No task here has signals of its own, so no signal ends a wait. */
bool cogo_run_handlers_in_place(co_task *self)
{
    cogo_fatal(self, "a signal has ended a wait");
}

bool cogo_hook_divert(co_task *self, bool may_cancel)
{
    (void)may_cancel;
    return cogo_run_handlers_in_place(self);
}

enum { TASKS = 4, HOGGED = 0 };

static struct worker workers[TASKS];
static co_task tasks[TASKS];
static _Atomic int woken[TASKS];
static int lock_counts[TASKS], begun, finished;
static struct bucket only_bucket;

/* 0 if it is free, -1 for a writer, and else the number of readers. For a semaphore, its value. */
static _Atomic int object;
static _Atomic int offer_is_made, hog_has_ended;
static bool hog_outlasts_others;

struct bucket (*the_lot(void))[1 << LOT_BUCKET_BITS]
{
    uint64_t word = (uintptr_t)&object >> 2;
    uint64_t index = word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LOT_BUCKET_BITS);
    return (void *)((uintptr_t)&only_bucket - index * sizeof only_bucket);
}

static volatile int *locks_held_here(void)
{
    return &lock_counts[current_executor()->index];
}

__thread struct hook_thread cogo_hook_thread;

bool cogo_is_vfork_child(void)
{
    return false;
}

#define SOON (SECOND + 1)

/* That deadline passes at once, unless a waker comes first. No other ever does, so a reservation
 * does not run out. */
int cogo_wait_park(co_task *self, int64_t deadline)
{
    if (deadline == SOON && wait_claim(self, -ETIMEDOUT))
        model_nanoseconds = 1;
    else
        model_take(&woken[self - tasks]);
    if (self->pins && hog_outlasts_others)
        model_await(&hog_has_ended);
    task_move(self, TASK_READY, TASK_RUNNING);
    return self->outcome;
}

void cogo_wait_wake(co_task *task)
{
    model_assert(!atomic_exchange(&woken[task - tasks], 1), "a task is woken twice");
    if (task->pins)
        atomic_exchange(&offer_is_made, 1);
}

void cogo_budget_spent(struct executor *executor)
{
    (void)executor;
}

void co_gosched(void)
{
    model_give_up("no memory is short here, so nobody yields");
}

void cogo_wait_wake_from_anywhere(co_task *task, bool interrupting)
{
    (void)interrupting;
    cogo_wait_wake(task);
}

static co_task *begin_task(void)
{
    int index = begun++;
    tasks[index] = (co_task){.state = TASK_RUNNING, .limit = NEVER, .hook_depth = 1};
    tasks[index].executor = &workers[index].executor;
    workers[index].executor.current = &tasks[index];
    workers[index].executor.index = index;
    workers[index].executor.kind = &cogo_worker_kind;
    workers[index].executor.bias_holder = NO_HOLDER;
    workers[index].executor.calls.left = 100;
    model_become(&workers[index].executor);
    return &tasks[index];
}

/* The first thread's task is pinned to a worker that is stuck. */
static co_task *begin_pinned_task(void)
{
    co_task *self = begin_task();
    self->pins = 1;
    cogo_scheduler.workers = workers;
    cogo_scheduler.worker_count = cogo_scheduler.staffed = 1;
    workers[HOGGED].stuck = true;
    return self;
}

static void at_rest(void)
{
    model_assert(finished == begun, "a task waits for a free object");
    model_assert(!only_bucket.queues && !only_bucket.waiters && !only_bucket.reserved,
                 "the bucket is not empty");
}

static const void *writers(void)
{
    return lot_other_queue(&object);
}

static int try_write(void *unused)
{
    (void)unused;
    int free = 0;
    return !lot_is_reserved(&object) && !lot_is_reserved(writers()) &&
                   atomic_compare_exchange_strong(&object, &free, -1)
               ? 0
               : EBUSY;
}

static int try_read(void *unused)
{
    (void)unused;
    if (lot_is_reserved(writers()))
        return EBUSY;
    for (int seen = atomic_load(&object); seen >= 0;)
        if (atomic_compare_exchange_strong(&object, &seen, seen + 1))
            return 0;
    return EBUSY;
}

static bool take(co_task *self, bool writing, int flags, int64_t deadline)
{
    struct lot_wait wait = {writing ? writers() : &object,
                            WAIT_THREAD_LOCK,
                            {CLOCK_MONOTONIC, deadline},
                            .flags = flags | LOT_RESERVES | (writing ? 0 : LOT_SHARES)};
    return !cogo_lot_await(self, wait, false, writing ? try_write : try_read, NULL);
}

static bool has_readers;

static void unlock_object(bool writing)
{
    atomic_fetch_add(&object, writing ? 1 : -1);
    if (has_readers)
        lot_wake(&object, 1);
    lot_wake(writers(), 1);
}

static void use_once(co_task *self, bool writing, int flags, int64_t deadline)
{
    if (take(self, writing, flags, deadline))
        unlock_object(writing);
    finished++;
}

static void begin_locked(void)
{
    object = -1;
}

static void begin_locked_with_readers(void)
{
    has_readers = true;
    begin_locked();
}

static void unlock_once(void)
{
    begin_task();
    unlock_object(true);
    finished++;
}

static void unlock_in_handler(void)
{
    lock_counts[begun] = 1;
    unlock_once();
}

static void write_once(void)
{
    use_once(begin_task(), true, 0, NEVER);
}

static void write_in_time(void)
{
    use_once(begin_task(), true, 0, SOON);
}

static void write_starving(void)
{
    use_once(begin_task(), true, LOT_STARVING, NEVER);
}

/* It keeps the lock, so nothing but the first reader's getting in wakes the second. */
static void read_for_good(void)
{
    take(begin_task(), false, 0, NEVER);
    finished++;
}

static void begin_read(void)
{
    has_readers = true;
    object = 2;
}

static void unlock_reading(void)
{
    begin_task();
    unlock_object(false);
    finished++;
}

/* It holds the lock for reading already, and takes it again. */
static void read_again(void)
{
    take(begin_task(), false, 0, NEVER);
    atomic_fetch_sub(&object, 1);
    unlock_object(false);
    finished++;
}

static void begin_behind_hog(void)
{
    begin_locked();
    hog_outlasts_others = true;
}

static void write_pinned(void)
{
    use_once(begin_pinned_task(), true, 0, NEVER);
}

static void write_pinned_and_starving(void)
{
    use_once(begin_pinned_task(), true, LOT_STARVING, NEVER);
}

static void write_and_end_hog(void)
{
    write_once();
    atomic_exchange(&hog_has_ended, 1);
}

/* The monitor. A sample that comes before the offer does nothing, and is left out. */
static void recall_offers(void)
{
    begin_task();
    finished++;
    model_await(&offer_is_made);
    cogo_offers_recall();
}

static int try_semaphore(void *unused)
{
    (void)unused;
    for (int seen = atomic_load(&object); seen > 0;)
        if (atomic_compare_exchange_strong(&object, &seen, seen - 1))
            return 0;
    return EBUSY;
}

static bool take_for_waiter(void *unused)
{
    return !try_semaphore(unused);
}

static bool post(co_task *unused)
{
    static const struct lot_handover handover = {take_for_waiter, post};
    (void)unused;
    atomic_fetch_add(&object, 1);
    if (lot_may_hold(&object))
        cogo_lot_release(&(struct lot_release){&object, 1, .handover = &handover});
    return true;
}

static void post_once(void)
{
    begin_task();
    post(NULL);
    finished++;
}

/* The hog may end at any time here, so accepting an offer races with its recall. */
static void wait_pinned_and_post(void)
{
    struct lot_wait wait = {&object, WAIT_SEMAPHORE, NO_TIMEOUT, .flags = LOT_STARVING};
    cogo_lot_await(begin_pinned_task(), wait, false, try_semaphore, NULL);
    post(NULL);
    finished++;
}

static void semaphore_at_rest(void)
{
    at_rest();
    model_assert(object == 1, "a post is lost or doubled");
}

static co_mutex mutex;

static void begin_mutex_behind_hog(void)
{
    mutex.word = 2;
    hog_outlasts_others = true;
}

static void lock_mutex(void)
{
    co_mutex_lock(&mutex);
    co_mutex_unlock(&mutex);
    finished++;
}

static void lock_mutex_pinned(void)
{
    begin_pinned_task();
    lock_mutex();
}

static void lock_mutex_and_end_hog(void)
{
    begin_task();
    lock_mutex();
    atomic_exchange(&hog_has_ended, 1);
}

static void unlock_mutex(void)
{
    begin_task();
    co_mutex_unlock(&mutex);
    finished++;
}

const struct scenario model_scenarios[] = {
    {"timeout", begin_locked, {unlock_once, write_in_time, write_once}, at_rest},
    {"handler", begin_locked, {unlock_in_handler, write_once, write_once}, at_rest},
    {"reservation", begin_locked, {unlock_once, write_starving, write_once}, at_rest},
    {"readers", begin_locked_with_readers, {unlock_once, read_for_good, read_for_good}, at_rest},
    {"read-again", begin_read, {unlock_reading, write_starving, read_again}, at_rest},
    {"hog",
     begin_behind_hog,
     {write_pinned, unlock_once, write_and_end_hog, recall_offers},
     at_rest},
    {"hog-reservation",
     begin_behind_hog,
     {write_pinned_and_starving, unlock_once, write_and_end_hog, recall_offers},
     at_rest},
    {"handover", NULL, {wait_pinned_and_post, post_once, recall_offers}, semaphore_at_rest},
    {"hog-mutex",
     begin_mutex_behind_hog,
     {lock_mutex_pinned, unlock_mutex, lock_mutex_and_end_hog, recall_offers},
     at_rest},
    {0},
};
