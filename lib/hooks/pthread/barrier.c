/* Barriers. libc has no way to arrive without blocking, so tasks and threads alike meet in the lot.
 * One that is shared with other processes is left to libc, on the blocking pool. */
#include "hooks/pthread/lot.h"

#include "hooks/offload.h"

HOOK_FILE(barrier);

/* At the end of the barrier, which glibc leaves unused. */
struct __attribute__((may_alias)) meeting {
    unsigned expected; /* 0 if it is shared */
    unsigned arrived;  /* under the bucket's lock */
};

static struct meeting *meeting_of(pthread_barrier_t *barrier)
{
    return (struct meeting *)(barrier + 1) - 1;
}

HOOK int pthread_barrier_init(pthread_barrier_t *barrier, const pthread_barrierattr_t *attributes,
                              unsigned count)
{
    int shared = PTHREAD_PROCESS_PRIVATE;
    int error = REAL(pthread_barrier_init)(barrier, attributes, count);
    if (!error && attributes)
        pthread_barrierattr_getpshared(attributes, &shared);
    if (!error)
        *meeting_of(barrier) = (struct meeting){shared == PTHREAD_PROCESS_PRIVATE ? count : 0, 0};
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
    cogo_lot_park(self, &wait);
    return 0;
}

HOOK int pthread_barrier_wait(pthread_barrier_t *barrier)
{
    co_task *self = hooked_task();
    if (!meeting_of(barrier)->expected)
        return (int)(self ? cogo_offload(self, wait_in_libc, &barrier, sizeof barrier, false)
                          : wait_in_libc(&barrier));
    self = self ? self : cogo_thread_task();
    task_enter_hook(self);
    happens_before(barrier);
    int result = meet(self, barrier);
    happens_after(barrier);
    task_leave_hook(self);
    return result;
}
