/* Barriers. libc has no way to arrive without blocking, so tasks and threads alike meet in the lot.
 * One that other processes or unhooked libraries may use is left to libc, on the blocking pool. */
#include "hooks/pthread/lot.h"

#include "hooks/pthread/layouts.h"
#include "offload/offload.h"
#include "signals/own_signals.h"

HOOK_FILE(barrier);

static unsigned seal_of(const pthread_barrier_t *barrier)
{
    return (unsigned)((uintptr_t)barrier * UINT64_C(0x9e3779b97f4a7c15) >> 32) | 1;
}

HOOK int pthread_barrier_init(pthread_barrier_t *barrier, const pthread_barrierattr_t *attributes,
                              unsigned count)
{
    int shared = PTHREAD_PROCESS_PRIVATE;
    int error = REAL(pthread_barrier_init)(barrier, attributes, count);
    if (!error && attributes)
        pthread_barrierattr_getpshared(attributes, &shared);
    bool in_lot = shared == PTHREAD_PROCESS_PRIVATE && cogo_lot_trusts_releases();
    if (!error)
        *meeting_of(barrier) = (struct meeting){in_lot ? count : 0, 0, seal_of(barrier)};
    return error;
}

static long wait_in_libc(void *request)
{
    return REAL(pthread_barrier_wait)(*(pthread_barrier_t **)request);
}

static int meet(co_task *self, pthread_barrier_t *barrier)
{
    struct meeting *meeting = meeting_of(barrier);
    /* No other object starts here, so a late waker of the memory's last use finds nobody. */
    const void *address = (char *)barrier + 2;
    struct bucket *bucket = cogo_lot_enter(address);
    if (++meeting->arrived == meeting->expected) {
        meeting->arrived = 0;
        cogo_lot_release_all(bucket, address);
        return PTHREAD_BARRIER_SERIAL_THREAD;
    }
    struct lot_wait wait = {address, WAIT_THREAD_LOCK, .until = NO_TIMEOUT};
    cogo_lot_queue(bucket, self, &wait);
    if (cogo_lot_park(self, &wait) == LOT_INTERRUPTED)
        cogo_hook_divert(self, false);
    return 0;
}

HOOK int pthread_barrier_wait(pthread_barrier_t *barrier)
{
    co_task *self = hooked_task();
    const struct meeting *meeting = meeting_of(barrier);
    bool in_lot = meeting->seal == seal_of(barrier) && meeting->expected;
    if (!in_lot && (!self || current_own_signals())) /* see hooks/in_place.h */
        return REAL(pthread_barrier_wait)(barrier);
    self = self ? self : cogo_thread_task();
    task_enter_hook(self);
    happens_before(barrier);
    struct job job = {JOB_WAIT, wait_in_libc, &barrier, .size = sizeof barrier};
    int result = in_lot ? meet(self, barrier) : (int)cogo_offload_run(self, &job);
    happens_after(barrier);
    task_leave_hook(self);
    return result;
}
