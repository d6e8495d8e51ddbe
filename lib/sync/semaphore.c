/* The word counts the permits above its two flags. A waiter's flags are the number that it wants,
 * and whoever claims it takes them for it. */
#include "sync/word.h"

#include <cogo/semaphore.h>

#define WHAT "a semaphore"

enum { PERMIT = 4 };

static uint64_t permits(int count)
{
    return (uint64_t)count * PERMIT;
}

static bool is_open(uint64_t state, int count)
{
    return !(state & WORD_CONTENDED) && state >= permits(count);
}

static offer_recall recall;

/* Serves waiters from the front while the permits last, and unlocks the word. */
static void serve(void *object, uint64_t state)
{
    co_semaphore *semaphore = object;
    struct task_list served = {0};
    for (struct cogo_waiter *first;
         (first = semaphore->waiters) && state >= permits(first->flags);) {
        waitq_remove(&semaphore->waiters, first);
        if (wait_claim(first->task, 0)) {
            state -= permits(first->flags);
            task_list_push(&served, first->task);
        }
    }
    word_unlock_queued(object, state, semaphore->waiters);
    word_wake_all(served, recall);
}

static bool recall(co_task *task)
{
    void *semaphore = offer_object(task);
    serve(semaphore, cogo_word_lock(semaphore) + permits(task->waiter.flags));
    return true;
}

/* With the word locked. A waiter whose permits were recalled keeps its place at the front. */
static NOINLINE int await_permits(co_semaphore *semaphore, uint64_t state, int count, co_task *self,
                                  int64_t deadline)
{
    check_object_wait(semaphore, WHAT);
    for (bool recalled = false;; recalled = true) {
        wait_enqueue(self, &semaphore->waiters, WAIT_SEMAPHORE, semaphore, true)->flags = count;
        if (recalled)
            semaphore->waiters = &self->waiter;
        serve(semaphore, state);
        int outcome = word_park(self, semaphore, &semaphore->waiters, deadline, serve);
        if (outcome != OFFER_RECALLED)
            return outcome;
        state = cogo_word_lock((_Atomic uint64_t *)semaphore);
    }
}

ALWAYS_INLINE int take(co_semaphore *semaphore, int count, co_task *self, int64_t deadline)
{
    _Atomic uint64_t *word = object_word(semaphore, WHAT);
    if (!count)
        return 0;
    uint64_t state = load_relaxed(word);
    while (likely(is_open(state, count)))
        if (word_change(word, &state, state - permits(count)))
            return 0;
    int error = deadline_has_passed(deadline) ? -ETIMEDOUT : 0;
    state = cogo_word_lock(word);
    if (is_open(state, count)) {
        word_unlock(word, state - permits(count));
        return 0;
    }
    if (error) {
        word_unlock(word, state);
        return error;
    }
    return await_permits(semaphore, state, count, self, deadline);
}

static int acquire(co_semaphore *semaphore, int count, co_task *self, int64_t deadline)
{
    int error = take(semaphore, count, self, deadline);
    if (!error)
        happens_after(semaphore);
    return error;
}

int co_semaphore_acquire(co_semaphore *semaphore, int count, co_deadline deadline)
{
    if (!semaphore || count < 0)
        return -EINVAL;
    co_task *self = wait_gate();
    return self ? acquire(semaphore, count, self, wait_deadline(self, deadline)) : -ECANCELED;
}

int co_semaphore_tryacquire(co_semaphore *semaphore, int count)
{
    if (!semaphore || count < 0)
        return -EINVAL;
    return acquire(semaphore, count, wait_self(), 0) ? -EBUSY : 0;
}

static uint64_t plus(uint64_t state, int count)
{
    if (unlikely(count < 0 || __builtin_add_overflow(state, permits(count), &state)))
        cogo_fatal(wait_self(), "a semaphore was released by a negative count, or has overflowed");
    return state;
}

void co_semaphore_release(co_semaphore *semaphore, int count)
{
    _Atomic uint64_t *word = object_word(semaphore, WHAT);
    happens_before(semaphore);
    for (uint64_t state = load_relaxed(word); likely(!(state & WORD_CONTENDED));)
        if (word_change(word, &state, plus(state, count)))
            return;
    serve(semaphore, plus(cogo_word_lock(word), count));
}
