/* Conditions. Threads wait in libc and tasks in the lot, and a signal goes to both. */
#include "hooks/pthread/mutex.h"

#include "hooks/pthread/stand_in.h"
#include "signals/own_signals.h"

HOOK_FILE(condition);

/* Both return with the mutex unlocked, unless the result is EPERM. */

static int wait_for_any_process(co_task *self, pthread_cond_t *condition, pthread_mutex_t *mutex,
                                struct moment until)
{
    int result = cogo_wait_by_stand_in(self, condition, mutex, until);
    if (result != EAGAIN)
        return result;
    /* The task polls instead, as a spurious wake-up is always allowed. */
    int error = cogo_mutex_unlock(self, mutex);
    if (error)
        return error;
    struct lot_wait pause = {condition, WAIT_CONDITION, until, .flags = LOT_RETRIES | LOT_POLLS};
    cogo_lot_queue(cogo_lot_enter(condition), self, &pause);
    cogo_lot_park(self, &pause);
    return moment_has_passed(until) ? ETIMEDOUT : 0;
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
                     ? wait_for_any_process(self, condition, mutex, until)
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
    cogo_mutex_take_back(mutex, owned, result);
    return result;
}

HOOK int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                const struct timespec *time)
{
    co_task *self = hooked_task();
    bool monotonic = self && has_attribute(condition, cogo_attribute_bits()->monotonic_condition);
    clockid_t clock = monotonic ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    if (!moment_is_valid(clock, time))
        return EINVAL;
    if (self)
        return wait_in_task(self, condition, mutex, to_moment(clock, time));
    bool owned = cogo_mutex_lend(mutex);
    int result = IN_LIBC(mutex, REAL(pthread_cond_timedwait)(condition, mutex, time));
    cogo_mutex_take_back(mutex, owned, result);
    return result;
}

HOOK int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                                const struct timespec *time)
{
    co_task *self = hooked_task();
    if (!moment_is_valid(clock, time))
        return EINVAL;
    if (self)
        return wait_in_task(self, condition, mutex, to_moment(clock, time));
    bool owned = cogo_mutex_lend(mutex);
    int result = IN_LIBC(mutex, REAL(pthread_cond_clockwait)(condition, mutex, clock, time));
    cogo_mutex_take_back(mutex, owned, result);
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
