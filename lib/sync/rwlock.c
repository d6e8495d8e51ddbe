/* A phase-fair lock. A writer's unlock admits all waiting readers, and the last reader's admits the
 * oldest writer. Whoever claims a waiter takes the lock for it. */
#include "sync/rwlock.h"

#include "sync/word.h"

#include <cogo/rwlock.h>

#define WHAT "a read-write lock"

enum hold { WRITER = RWLOCK_WRITER, READER = RWLOCK_READER };

static uint64_t with_hold(uint64_t state, enum hold hold, const co_task *task)
{
    return state + (hold == WRITER ? WRITER + (uint64_t)(uintptr_t)task * READER : READER);
}

static uint64_t without_hold(uint64_t state, enum hold hold)
{
    return hold == WRITER ? state % WRITER : state - READER;
}

static bool is_held(uint64_t state, enum hold hold)
{
    return hold == WRITER ? state & WRITER : state >= READER && !(state & WRITER);
}

static bool is_open(uint64_t state, enum hold hold)
{
    return hold == WRITER ? !state : !(state & (WORD_CONTENDED | WRITER));
}

static uint64_t admit_readers(co_rwlock *lock, struct task_list *claimed)
{
    uint64_t holds = 0;
    for (struct cogo_waiter *reader; (reader = waitq_claim(&lock->readers)); holds += READER)
        task_list_push(claimed, reader->task);
    return holds;
}

static offer_recall recall;

/* Admits whoever may go on, and unlocks the word. */
static void admit(co_rwlock *lock, uint64_t state, bool readers_first)
{
    struct task_list claimed = {0};
    if (readers_first)
        state += admit_readers(lock, &claimed);
    struct cogo_waiter *writer = state < WRITER ? waitq_claim(&lock->writers) : NULL;
    if (writer) {
        state = with_hold(state, WRITER, writer->task);
        task_list_push(&claimed, writer->task);
    } else if (!(state & WRITER) && !lock->writers) {
        state += admit_readers(lock, &claimed);
    }
    word_unlock_queued((_Atomic uint64_t *)lock, state, lock->readers || lock->writers);
    word_wake_all(claimed, recall);
}

/* A waiter's flags are the hold that it wants. */
static bool recall(co_task *task)
{
    co_rwlock *lock = offer_object(task);
    enum hold hold = (enum hold)task->waiter.flags;
    uint64_t state = cogo_word_lock((_Atomic uint64_t *)lock);
    bool held = hold == WRITER ? rwlock_writer(state) == task : is_held(state, hold);
    admit(lock, held ? without_hold(state, hold) : state, held && hold == WRITER);
    return held;
}

static void settle(void *lock, uint64_t state)
{
    admit(lock, state, false);
}

static int wait_and_lock(co_rwlock *lock, enum hold hold, co_task *self, int64_t deadline,
                         bool cancellable)
{
    _Atomic uint64_t *word = (_Atomic uint64_t *)lock;
    struct cogo_waiter **queue = hold == WRITER ? &lock->writers : &lock->readers;
    for (bool recalled = false;; recalled = true) {
        bool late = deadline_has_passed(deadline);
        uint64_t state = cogo_word_lock(word);
        bool open = is_open(state, hold);
        if (open || late) {
            word_unlock(word, open ? with_hold(state, hold, self) : state);
            return open ? 0 : -ETIMEDOUT;
        }
        check_object_wait(lock, WHAT);
        wait_enqueue(self, queue, WAIT_RWLOCK, lock, cancellable)->flags = (int)hold;
        if (recalled)
            *queue = &self->waiter;
        word_unlock(word, state | WORD_QUEUED);
        int outcome = word_park(self, lock, queue, deadline, settle);
        if (outcome != OFFER_RECALLED)
            return outcome;
    }
}

static NOINLINE int lock_slowly(co_rwlock *lock, enum hold hold, co_task *self, int64_t deadline,
                                bool cancellable)
{
    bool counted = lock_wait_begin(self);
    int error = wait_and_lock(lock, hold, self, deadline, cancellable);
    lock_wait_end(self, counted);
    if (!error)
        task_gains_lock(self);
    return error;
}

ALWAYS_INLINE int take_unseen(co_rwlock *lock, enum hold hold, co_task *self, int64_t deadline,
                              bool cancellable)
{
    _Atomic uint64_t *word = object_word(lock, WHAT);
    for (uint64_t state = load_relaxed(word); likely(is_open(state, hold));) {
        if (word_change(word, &state, with_hold(state, hold, self))) {
            task_gains_lock(self);
            return 0;
        }
    }
    return lock_slowly(lock, hold, self, deadline, cancellable);
}

/* Each queue stands for the unlocks of its kind. Readers are not ordered among themselves. */
static COLD int take_sanitized(co_rwlock *lock, enum hold hold, co_task *self, int64_t deadline,
                               bool cancellable)
{
    int error = take_unseen(lock, hold, self, deadline, cancellable);
    if (!error)
        happens_after(&lock->writers);
    if (!error && hold == WRITER)
        happens_after(&lock->readers);
    return error;
}

ALWAYS_INLINE int take(co_rwlock *lock, enum hold hold, co_task *self, int64_t deadline,
                       bool cancellable)
{
    return sanitizer_active() ? take_sanitized(lock, hold, self, deadline, cancellable)
                              : take_unseen(lock, hold, self, deadline, cancellable);
}

static int take_now(co_rwlock *lock, enum hold hold)
{
    if (!lock)
        return -EINVAL;
    return take(lock, hold, wait_self(), 0, false) ? -EBUSY : 0;
}

static int take_by(co_rwlock *lock, enum hold hold, co_deadline deadline)
{
    if (!lock)
        return -EINVAL;
    co_task *self = wait_gate();
    return self ? take(lock, hold, self, wait_deadline(self, deadline), true) : -ECANCELED;
}

ALWAYS_INLINE void give_up(co_rwlock *lock, enum hold hold)
{
    _Atomic uint64_t *word = object_word(lock, WHAT);
    happens_before(hold == WRITER ? &lock->writers : &lock->readers);
    task_loses_lock(wait_self());
    uint64_t state = load_relaxed(word);
    while (likely(!(state & WORD_CONTENDED) && is_held(state, hold)))
        if (word_change(word, &state, without_hold(state, hold)))
            return;
    state = cogo_word_lock(word);
    if (!is_held(state, hold))
        cogo_fatal(wait_self(), hold == WRITER ? "unlock of " WHAT " that no writer holds"
                                               : "unlock of " WHAT " that no reader holds");
    admit(lock, without_hold(state, hold), hold == WRITER);
}

void co_rwlock_rdlock(co_rwlock *lock)
{
    take(lock, READER, wait_spend_budget(), NEVER, false);
}

void co_rwlock_wrlock(co_rwlock *lock)
{
    take(lock, WRITER, wait_spend_budget(), NEVER, false);
}

int co_rwlock_tryrdlock(co_rwlock *lock)
{
    return take_now(lock, READER);
}

int co_rwlock_trywrlock(co_rwlock *lock)
{
    return take_now(lock, WRITER);
}

int co_rwlock_timedrdlock(co_rwlock *lock, co_deadline deadline)
{
    return take_by(lock, READER, deadline);
}

int co_rwlock_timedwrlock(co_rwlock *lock, co_deadline deadline)
{
    return take_by(lock, WRITER, deadline);
}

void co_rwlock_rdunlock(co_rwlock *lock)
{
    give_up(lock, READER);
}

void co_rwlock_wrunlock(co_rwlock *lock)
{
    give_up(lock, WRITER);
}
