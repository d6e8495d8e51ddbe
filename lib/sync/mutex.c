/* A running task may take a free mutex ahead of the waiters, which saves a switch for each lock.
 * A woken waiter that loses goes back to the front. Once it has waited for a millisecond, the next
 * unlock hands the mutex to it without freeing it. Both the mutex and the turn to try for it are
 * only offered to a pinned waiter (sched/offer.h). */
#include "sync/mutex.h"

#include "arch/cpu.h"
#include "sched/offer.h"
#include "sync/mutex_bias.h"

#define STARVING MILLISECOND

enum { WANTS_HANDOFF = 1 };

static _Atomic uint64_t *word_of(co_mutex *mutex)
{
    if (unlikely(!mutex))
        cogo_fatal(wait_self(), "a mutex is NULL");
    check_object_use(mutex, "a mutex");
    return (_Atomic uint64_t *)&mutex->word;
}

/* `state` is that of a free mutex, so the three parts do not overlap. */
static uint64_t held_by(uint64_t state, const co_task *task)
{
    return state + MUTEX_LOCKED + (untagged_address(task) << MUTEX_FLAG_BITS);
}

static uint64_t freed(uint64_t state)
{
    return state & (MUTEX_QUEUED | MUTEX_WOKEN | MUTEX_EPOCH);
}

static uint64_t with_woken(uint64_t state)
{
    return state | MUTEX_WOKEN | (uint64_t)cogo_fork_epoch << MUTEX_EPOCH_SHIFT;
}

/* As cogo_word_lock, but a bias is revoked and not waited for. */
static uint64_t guard(co_mutex *mutex)
{
    _Atomic uint64_t *word = (_Atomic uint64_t *)&mutex->word;
    chaos_point();
    for (unsigned attempts = 0;;) {
        uint64_t state = load_relaxed(word);
        if (mutex_bias_holder(state))
            cogo_mutex_revoke_bias(word, state, current_bias_holder());
        else if (word_trylock(word, state))
            return state;
        else
            cogo_backoff(&attempts);
    }
}

static void unguard(co_mutex *mutex, uint64_t state)
{
    word_unlock((_Atomic uint64_t *)&mutex->word,
                mutex->waiters ? state | MUTEX_QUEUED : state & ~(uint64_t)MUTEX_QUEUED);
}

/* `state` is a guess: reading the word first would wait for the last locked instruction on it. */
ALWAYS_INLINE bool try_lock_from(_Atomic uint64_t *word, uint64_t state, const co_task *self)
{
    /* Acquire: pairs with the releases in try_unlock_from and word_unlock. */
    return atomic_compare_exchange_strong_explicit(word, &state, held_by(state, self),
                                                   memory_order_acquire, memory_order_relaxed);
}

ALWAYS_INLINE bool try_unlock_from(_Atomic uint64_t *word, uint64_t state, uint64_t unlocked)
{
    /* Release: pairs with the acquires in try_lock_from and word_trylock. */
    return atomic_compare_exchange_strong_explicit(word, &state, unlocked, memory_order_release,
                                                   memory_order_relaxed);
}

ALWAYS_INLINE bool try_lock_biased(_Atomic uint64_t *word, struct bias_holder *holder,
                                   const co_task *self)
{
    return mutex_may_be_biased(word, holder) &&
           mutex_change_biased(word, holder, holder->free_word, held_by(holder->free_word, self));
}

ALWAYS_INLINE bool try_unlock_biased(_Atomic uint64_t *word, struct bias_holder *holder,
                                     const co_task *self)
{
    return mutex_may_be_biased(word, holder) &&
           mutex_change_biased(word, holder, held_by(holder->free_word, self), holder->free_word);
}

static bool try_lock(_Atomic uint64_t *word, const co_task *self)
{
    if (try_lock_biased(word, current_bias_holder(), self))
        return true;
    uint64_t state = load_relaxed(word);
    while (mutex_bias_holder(state) && !(state & MUTEX_LOCKED)) {
        cogo_mutex_revoke_bias(word, state, current_bias_holder());
        state = load_relaxed(word);
    }
    return !(state & (MUTEX_LOCKED | WORD_GUARD)) && try_lock_from(word, state, self);
}

static int wait_and_lock(co_mutex *mutex, co_task *self, int64_t deadline, bool cancellable)
{
    int64_t began = 0;
    for (bool woken = false;; woken = true) {
        int64_t now = woken || deadline != NEVER ? clock_now() : 0;
        began = began ? began : now;
        uint64_t state = guard(mutex);
        /* A waiter that was woken before a fork never arrives in the child. */
        if (woken || state >> MUTEX_EPOCH_SHIFT != cogo_fork_epoch)
            state &= ~(MUTEX_WOKEN | MUTEX_EPOCH);
        if (!(state & MUTEX_LOCKED) || deadline <= now) {
            unguard(mutex, state & MUTEX_LOCKED ? state : held_by(state, self));
            return state & MUTEX_LOCKED ? -ETIMEDOUT : 0;
        }
        check_object_wait(mutex, "a mutex");
        struct cogo_waiter *waiter =
            wait_enqueue(self, &mutex->waiters, WAIT_MUTEX, mutex, cancellable);
        bool handoff = now - began >= STARVING;
        waiter->flags = handoff ? WANTS_HANDOFF : 0;
        if (woken)
            mutex->waiters = waiter;
        unguard(mutex, state);

        int outcome = offer_park(self, deadline);
        if (outcome < 0) {
            state = guard(mutex);
            waitq_remove(&mutex->waiters, waiter);
            unguard(mutex, state);
            return outcome;
        }
        if (handoff && outcome != OFFER_RECALLED)
            return 0;
    }
}

static NOINLINE int lock_slowly(co_mutex *mutex, co_task *self, int64_t deadline, bool cancellable)
{
    bool counted = lock_wait_begin(self);
    int error = wait_and_lock(mutex, self, deadline, cancellable);
    lock_wait_end(self, counted);
    return error;
}

static void note_locked(co_mutex *mutex, co_task *self)
{
    task_gains_lock(self);
    happens_after(mutex);
}

static NOINLINE void lock_in_general(co_mutex *mutex)
{
    _Atomic uint64_t *word = word_of(mutex);
    co_task *self = wait_spend_budget();
    if (try_lock(word, self))
        cogo_mutex_note_sighting(word, current_bias_holder());
    else
        lock_slowly(mutex, self, NEVER, false);
    note_locked(mutex, self);
}

void co_mutex_lock(co_mutex *mutex)
{
    struct executor *executor = current_executor();
    if (unlikely(!executor || !mutex || sanitizer_active() || may_be_in_shared_stack(mutex) ||
                 call_budget_is_spent(executor))) {
        lock_in_general(mutex);
        return;
    }
    co_task *self = running_task(executor);
    _Atomic uint64_t *word = (_Atomic uint64_t *)&mutex->word;
    if (likely(try_lock_biased(word, executor_bias_holder(executor), self) ||
               try_lock_from(word, executor_expected_mutex(executor), self)))
        task_gains_lock(self);
    else
        lock_in_general(mutex);
}

int co_mutex_timedlock(co_mutex *mutex, co_deadline deadline)
{
    if (!mutex)
        return -EINVAL;
    _Atomic uint64_t *word = word_of(mutex);
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    int error =
        try_lock(word, self) ? 0 : lock_slowly(mutex, self, wait_deadline(self, deadline), true);
    if (!error)
        note_locked(mutex, self);
    return error;
}

int co_mutex_trylock(co_mutex *mutex)
{
    if (!mutex)
        return -EINVAL;
    _Atomic uint64_t *word = word_of(mutex);
    for (unsigned attempts = 0; !try_lock(word, wait_self()); cogo_backoff(&attempts))
        if (load_relaxed(word) & MUTEX_LOCKED)
            return -EBUSY;
    note_locked(mutex, wait_self());
    return 0;
}

static offer_recall recall;

/* Wakes the oldest waiter of a free mutex unless one is on its way, and unlocks the word. */
static void pass_on(co_mutex *mutex, uint64_t state)
{
    struct cogo_waiter *waiter =
        state & (MUTEX_LOCKED | MUTEX_WOKEN) ? NULL : waitq_claim(&mutex->waiters);
    co_task *task = waiter ? waiter->task : NULL;
    if (waiter)
        state = waiter->flags & WANTS_HANDOFF ? held_by(state, task) : with_woken(state);
    unguard(mutex, state);
    if (task) {
        offer_make(task, recall);
        cogo_wait_wake(task);
    }
}

static bool recall(co_task *task)
{
    co_mutex *mutex = offer_object(task);
    uint64_t state = guard(mutex);
    if (!(task->waiter.flags & WANTS_HANDOFF)) {
        pass_on(mutex, state & ~(MUTEX_WOKEN | MUTEX_EPOCH));
        return true;
    }
    /* Anybody may unlock a mutex, so somebody may have done so already. */
    bool held = state == held_by(freed(state), task);
    pass_on(mutex, held ? freed(state) : state);
    return held;
}

static NOINLINE void unlock_slowly(co_mutex *mutex)
{
    uint64_t state = guard(mutex);
    if (!(state & MUTEX_LOCKED))
        cogo_fatal(wait_self(), "unlock of a mutex that is not locked");
    pass_on(mutex, freed(state));
}

void cogo_mutex_unlock_uncounted(co_mutex *mutex)
{
    _Atomic uint64_t *word = word_of(mutex);
    happens_before(mutex);
    if (try_unlock_biased(word, current_bias_holder(), current_task()))
        return;
    uint64_t state = load_relaxed(word);
    /* A task that runs ahead of a woken waiter meets the same flags again and again. */
    struct executor *executor = current_executor();
    if (executor)
        executor_expect_mutex(executor, state & MUTEX_WOKEN ? freed(state) : 0);
    if ((state & (MUTEX_LOCKED | WORD_GUARD)) != MUTEX_LOCKED || freed(state) == MUTEX_QUEUED ||
        !try_unlock_from(word, state, freed(state)))
        unlock_slowly(mutex);
}

static NOINLINE void unlock_in_general(co_mutex *mutex)
{
    task_loses_lock(wait_self());
    cogo_mutex_unlock_uncounted(mutex);
}

void co_mutex_unlock(co_mutex *mutex)
{
    struct executor *executor = current_executor();
    if (unlikely(!executor || !mutex || sanitizer_active())) {
        unlock_in_general(mutex);
        return;
    }
    co_task *self = running_task(executor);
    uint64_t guess = executor_expected_mutex(executor);
    _Atomic uint64_t *word = (_Atomic uint64_t *)&mutex->word;
    if (likely(try_unlock_biased(word, executor_bias_holder(executor), self) ||
               try_unlock_from(word, held_by(guess, self), guess)))
        task_loses_own_lock(self);
    else
        unlock_in_general(mutex);
}
