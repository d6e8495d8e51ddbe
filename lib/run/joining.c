/* Joining and detaching. These stand in for the hooks of hooks/pthread/join.c. */
#include "run/thread.h"

#include "hooks/interruption.h"
#include "hooks/pthread/cancel_state.h"
#include "offload/offload.h"

#include <threads.h>

struct join {
    pthread_t thread;
    clockid_t clock;
    const struct timespec *until; /* or NULL */
    void *result;
};

static bool claim(struct thread *thread)
{
    return !(atomic_fetch_or(&thread->state, THREAD_CLAIMED) & THREAD_CLAIMED);
}

static void unclaim(void *thread)
{
    atomic_fetch_and(&((struct thread *)thread)->state, ~THREAD_CLAIMED);
}

/* The wait for a semaphore is a cancellation point, as a join is. */
static int await_task(struct thread *thread, const struct join *join)
{
    int error;
    pthread_cleanup_push(unclaim, thread);
    do
        error = (join->until ? sem_clockwait(&thread->ended, join->clock, join->until)
                             : sem_wait(&thread->ended))
                    ? errno
                    : 0;
    while (error == EINTR);
    pthread_cleanup_pop(error != 0);
    return error;
}

static long join_in_libc(void *request)
{
    struct join *join = request;
    return REAL(pthread_clockjoin_np)(join->thread, &join->result, join->clock, join->until);
}

static long try_in_libc(void *request)
{
    struct join *join = request;
    struct timespec now;
    int error = REAL(pthread_tryjoin_np)(join->thread, &join->result);
    if (error != EBUSY)
        return error;
    clock_gettime(join->clock, &now);
    return join->until && timespec_ns(&now) >= timespec_ns(join->until) ? ETIMEDOUT : JOB_PENDING;
}

static int await_kernel_thread(struct join *join)
{
    long result = JOB_PENDING;
    while (result < 0) {
        co_task *self = hooked_task();
        if (!self)
            return (int)join_in_libc(join);
        cogo_test_cancellation(self, true);
        if ((result = try_in_libc(join)) != JOB_PENDING)
            break;
        struct job job = {JOB_CANCELLABLE_WAIT, .run = join_in_libc, .request = join,
                          .size = sizeof *join, .poll = try_in_libc, .reason = WAIT_CHILD};
        hook_pin(self);
        co_shield_begin();
        result = cogo_offload_run(self, &job);
        co_shield_end();
        hook_unpin(self);
    }
    return (int)result;
}

static int join_until(pthread_t handle, void **result, clockid_t clock,
                      const struct timespec *until)
{
    if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC)
        return EINVAL;
    struct identity *identity = cogo_identity_of(handle);
    struct thread *thread = identity ? identity->keeper : NULL;
    if (identity && !thread)
        return ESRCH;
    if (pthread_equal(handle, pthread_self()))
        return thread && load_relaxed(&thread->state) & THREAD_RELEASED ? EINVAL : EDEADLK;
    if (thread && !claim(thread))
        return EINVAL;
    /* Without a valid time, libc waits for as long as it takes. */
    bool timed = until && until->tv_nsec >= 0 && until->tv_nsec < SECOND;
    struct join join = {handle, clock, timed ? until : NULL, NULL};
    int saved = errno;
    int error = thread ? await_task(thread, &join) : await_kernel_thread(&join);
    errno = saved;
    if (!error && result)
        *result = thread ? thread->result : join.result;
    if (!error && thread)
        cogo_thread_release(thread);
    return error;
}

HOOK int pthread_join(pthread_t handle, void **result)
{
    return join_until(handle, result, CLOCK_MONOTONIC, NULL);
}

HOOK int pthread_timedjoin_np(pthread_t handle, void **result, const struct timespec *until)
{
    return join_until(handle, result, CLOCK_REALTIME, until);
}

HOOK int pthread_clockjoin_np(pthread_t handle, void **result, clockid_t clock,
                              const struct timespec *until)
{
    return join_until(handle, result, clock, until);
}

HOOK int pthread_tryjoin_np(pthread_t handle, void **result)
{
    struct thread *thread = thread_of(handle);
    if (!thread)
        return cogo_identity_of(handle) ? ESRCH : REAL(pthread_tryjoin_np)(handle, result);
    int ended = 0;
    sem_getvalue(&thread->ended, &ended);
    if (!ended)
        return EBUSY;
    struct own_signals *suspended = cancellation_suspend();
    int error = pthread_join(handle, result);
    cancellation_resume(suspended);
    return error;
}

HOOK int pthread_detach(pthread_t handle)
{
    struct thread *thread = thread_of(handle);
    if (!thread)
        return cogo_identity_of(handle) ? ESRCH : REAL(pthread_detach)(handle);
    if (!claim(thread))
        return load_relaxed(&thread->state) & THREAD_RELEASED ? EINVAL : 0;
    cogo_thread_release(thread);
    return 0;
}

HOOK int thrd_detach(thrd_t handle)
{
    return pthread_detach(handle) ? thrd_error : thrd_success;
}
