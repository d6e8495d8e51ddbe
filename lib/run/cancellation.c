/* pthread_cancel. The request ends a wait as a signal does, and hooks/diversion.c acts on it. */
#include "run/thread.h"

#include "hooks/pthread/cancel_state.h"
#include "hooks/pthread/stand_in.h"

HOOK int pthread_cancel(pthread_t handle)
{
    struct identity *identity = cogo_identity_of(handle);
    if (!identity)
        return REAL(pthread_cancel)(handle);
    if (!identity->keeper)
        return ESRCH;
    /* The caller must not be cancelled asynchronously between the two. */
    struct own_signals *suspended = current_thread() ? cancellation_suspend() : NULL;
    cogo_own_signals_cancel(identity);
    cogo_stand_in_cancel(identity);
    cancellation_resume(suspended);
    if (suspended)
        cogo_test_cancellation(suspended->task, false);
    return 0;
}

/* Returns whether the bit was set. */
static bool change(struct own_signals *own, uint8_t bit, bool set)
{
    uint8_t before = set ? atomic_fetch_or(&own->cancellation, bit)
                         : atomic_fetch_and(&own->cancellation, (uint8_t)~bit);
    return before & bit;
}

HOOK int pthread_setcancelstate(int state, int *old)
{
    struct own_signals *own = current_thread() ? current_own_signals() : NULL;
    if (!own)
        return REAL(pthread_setcancelstate)(state, old);
    if (state != PTHREAD_CANCEL_ENABLE && state != PTHREAD_CANCEL_DISABLE)
        return EINVAL;
    bool was_disabled = change(own, CANCEL_DISABLED, state == PTHREAD_CANCEL_DISABLE);
    if (old)
        *old = was_disabled ? PTHREAD_CANCEL_DISABLE : PTHREAD_CANCEL_ENABLE;
    cogo_test_cancellation(own->task, false);
    return 0;
}

HOOK int pthread_setcanceltype(int type, int *old)
{
    struct own_signals *own = current_thread() ? current_own_signals() : NULL;
    if (!own)
        return REAL(pthread_setcanceltype)(type, old);
    if (type != PTHREAD_CANCEL_DEFERRED && type != PTHREAD_CANCEL_ASYNCHRONOUS)
        return EINVAL;
    bool was = change(own, CANCEL_ASYNCHRONOUS, type == PTHREAD_CANCEL_ASYNCHRONOUS);
    if (old)
        *old = was ? PTHREAD_CANCEL_ASYNCHRONOUS : PTHREAD_CANCEL_DEFERRED;
    cogo_test_cancellation(own->task, false);
    return 0;
}

HOOK void pthread_testcancel(void)
{
    struct thread *thread = current_thread();
    if (!thread) {
        REAL(pthread_testcancel)();
        return;
    }
    cogo_test_cancellation(thread->task, true);
    /* A loop that only tests would never let the canceller run. */
    if (hooked_task())
        wait_spend_budget();
}

/* In a signal handler. A task that is in a hook acts on the request as it leaves that. */
static void cancel_at_once(const ucontext_t *interrupted)
{
    struct own_signals *own = current_thread() ? current_own_signals() : NULL;
    co_task *self = switchable_task();
    if (!own || !self || self != own->task || task_is_in_hook(self) ||
        !cancellation_is_due(own, false))
        return;
    kernel_mask(SIG_SETMASK, kernel_set(&interrupted->uc_sigmask));
    pthread_exit(PTHREAD_CANCELED);
}

__attribute__((constructor)) static void take_pokes(void)
{
    cogo_on_poke = cancel_at_once;
}
