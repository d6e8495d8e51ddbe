/* Conditions. Threads wait in libc and tasks in the lot, and a signal goes to both. */
#include "hooks/pthread/mutex.h"

#include "base/memory.h"
#include "base/thread.h"
#include "signals/own_signals.h"

#include <semaphore.h>

HOOK_FILE(condition);

/* Another process signals only those that wait in libc, so a thread stands in for the task. It
 * waits with a mutex of its own, which comes free once it counts as a waiter. */
struct stand_in {
    pthread_cond_t *condition;
    struct moment until;
    pthread_mutex_t mutex;
    sem_t locked;
    int result;
    pthread_t thread;
    pthread_mutex_t *released; /* the caller's */
};

static void *stand_in_main(void *arg)
{
    struct stand_in *stand_in = arg;
    cogo_thread_name("cogo-condition");
    pthread_mutex_lock(&stand_in->mutex);
    sem_post(&stand_in->locked);
    struct timespec time = to_timespec(stand_in->until.ns);
    stand_in->result =
        pthread_cond_clockwait(stand_in->condition, &stand_in->mutex, stand_in->until.clock, &time);
    pthread_mutex_unlock(&stand_in->mutex);
    return NULL;
}

/* With no switch between the steps, or libc would take the thread's next task for the owner. */
static int unlock(co_task *self, pthread_mutex_t *mutex)
{
    int error = cogo_mutex_disown(self, mutex);
    return error ? error : cogo_mutex_release(mutex);
}

/* Under cogo-run a join is a cancellation point, and a clean-up handler is to find the mutex
 * locked.
 */
static void dismiss_stand_in(void *arg)
{
    struct stand_in *stand_in = arg;
    pthread_cancel(stand_in->thread);
    pthread_join(stand_in->thread, NULL);
    cogo_mutex_relock(current_task(), stand_in->released);
    cogo_free(stand_in);
}

/* Both return with the mutex unlocked, unless the result is EPERM. */

static int wait_by_stand_in(co_task *self, pthread_cond_t *condition, pthread_mutex_t *mutex,
                            struct moment until)
{
    struct stand_in *stand_in = cogo_alloc(sizeof *stand_in);
    int error = -ENOMEM;
    if (stand_in) {
        *stand_in = (struct stand_in){condition, until, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                      .released = mutex};
        sem_init(&stand_in->locked, 0, 0);
        switching_disable();
        error = cogo_thread_start(&stand_in->thread, stand_in_main, stand_in);
        switching_enable();
    }
    if (error) {
        /* The task polls instead, as a spurious wake-up is always allowed. */
        cogo_free(stand_in);
        error = unlock(self, mutex);
        struct lot_wait pause = {condition, WAIT_CONDITION, until,
                                 .flags = LOT_RETRIES | LOT_POLLS};
        if (!error) {
            cogo_lot_queue(cogo_lot_enter(condition), self, &pause);
            cogo_lot_park(self, &pause);
        }
        return !error && moment_has_passed(until) ? ETIMEDOUT : error;
    }
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while (sem_wait(&stand_in->locked))
        ;
    pthread_mutex_lock(&stand_in->mutex);
    pthread_mutex_unlock(&stand_in->mutex);
    error = unlock(self, mutex);
    if (error)
        pthread_cancel(stand_in->thread);
    pthread_cleanup_push(dismiss_stand_in, stand_in);
    pthread_setcancelstate(cancel_state, NULL);
    pthread_join(stand_in->thread, NULL);
    pthread_cleanup_pop(false);
    int result = error ? error : stand_in->result;
    cogo_free(stand_in);
    return result;
}

static int wait_in_lot(co_task *self, pthread_cond_t *condition, pthread_mutex_t *mutex,
                       struct moment until)
{
    int error = cogo_mutex_disown(self, mutex);
    if (error)
        return error;
    struct lot_wait wait = {condition, WAIT_CONDITION, until, .flags = LOT_RETRIES};
    cogo_lot_queue(cogo_lot_enter(condition), self, &wait);
    error = cogo_mutex_release(mutex);
    if (error)
        wait.until = (struct moment){CLOCK_MONOTONIC, 0};
    enum lot_outcome outcome = cogo_lot_park(self, &wait);
    if (error && outcome == LOT_WOKEN)
        lot_wake(condition, 1);
    if (!error && outcome == LOT_INTERRUPTED)
        return EINTR;
    return !error && outcome == LOT_TIMED_OUT ? ETIMEDOUT : error;
}

static bool is_being_cancelled(void)
{
    return current_own_signals() && cancellation_is_due(current_own_signals(), true);
}

static int wait_in_task(co_task *self, pthread_cond_t *condition, pthread_mutex_t *mutex,
                        struct moment until)
{
    if (hook_is_diverted(self))
        cogo_test_cancellation(self, true);
    task_enter_hook(self);
    int result = has_attribute(condition, cogo_attribute_bits()->shared_condition)
                     ? wait_by_stand_in(self, condition, mutex, until)
                     : wait_in_lot(self, condition, mutex, until);
    /* Handlers run without the mutex, and clean-up handlers with it. The wake-up is then spurious.
     */
    if (hook_is_diverted(self) && !is_being_cancelled())
        cogo_hook_divert(self, false);
    int error = result == EPERM ? 0 : cogo_mutex_relock(self, mutex);
    task_leave_hook(self);
    if (result == EINTR)
        cogo_test_cancellation(self, true);
    return error ? error : result == EINTR ? 0 : result;
}

HOOK int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    co_task *self = hooked_task();
    if (self)
        return wait_in_task(self, condition, mutex, NO_TIMEOUT);
    bool owned = cogo_mutex_lend(mutex);
    int result = IN_LIBC(mutex, REAL(pthread_cond_wait)(condition, mutex));
    cogo_mutex_take_back(mutex, owned);
    return result;
}

HOOK int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                const struct timespec *time)
{
    co_task *self = hooked_task();
    bool monotonic = self && has_attribute(condition, cogo_attribute_bits()->monotonic_condition);
    clockid_t clock = monotonic ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    if (self && moment_is_valid(clock, time))
        return wait_in_task(self, condition, mutex, to_moment(clock, time));
    bool owned = cogo_mutex_lend(mutex);
    int result = IN_LIBC(mutex, REAL(pthread_cond_timedwait)(condition, mutex, time));
    cogo_mutex_take_back(mutex, owned);
    return result;
}

HOOK int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                                const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(clock, time))
        return wait_in_task(self, condition, mutex, to_moment(clock, time));
    bool owned = cogo_mutex_lend(mutex);
    int result = IN_LIBC(mutex, REAL(pthread_cond_clockwait)(condition, mutex, clock, time));
    cogo_mutex_take_back(mutex, owned);
    return result;
}

/* A task counts itself into the lot before it unlocks the mutex, which orders these after it. */

HOOK int pthread_cond_signal(pthread_cond_t *condition)
{
    int result = REAL(pthread_cond_signal)(condition);
    lot_wake(condition, 1);
    return result;
}

HOOK int pthread_cond_broadcast(pthread_cond_t *condition)
{
    int result = REAL(pthread_cond_broadcast)(condition);
    lot_wake(condition, EVERYONE);
    return result;
}
