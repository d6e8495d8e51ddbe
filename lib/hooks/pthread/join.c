/* Waiting for a thread to end. Only libc can tell when it has, so the blocking pool waits. */
#include "hooks/pthread/lot.h"

#include "offload/offload.h"
#include "sched/thread_wait.h"
#include "signals/own_signals.h"

HOOK_FILE(join);

struct join {
    pthread_t thread;
    struct moment until;
    void *result;
};

static long join_in_libc(void *request)
{
    struct join *join = request;
    struct timespec time = to_timespec(join->until.ns);
    if (join->until.ns == NEVER)
        return REAL(pthread_join)(join->thread, &join->result);
    if (join->until.clock == CLOCK_REALTIME)
        return REAL(pthread_timedjoin_np)(join->thread, &join->result, &time);
    return REAL(pthread_clockjoin_np)(join->thread, &join->result, join->until.clock, &time);
}

static long try_join(void *request)
{
    struct join *join = request;
    int error = REAL(pthread_tryjoin_np)(join->thread, &join->result);
    if (error != EBUSY)
        return error;
    return moment_has_passed(join->until) ? ETIMEDOUT : JOB_PENDING;
}

static int await_end(co_task *self, pthread_t thread, void **result, struct moment until)
{
    if (pthread_equal(thread, pthread_self()))
        return EDEADLK;
    struct join join = {.thread = thread, .until = until};
    int error = REAL(pthread_tryjoin_np)(thread, &join.result);
    if (error == EBUSY) {
        task_enter_hook(self);
        struct job job = {JOB_WAIT, join_in_libc, &join, sizeof join, .poll = try_join};
        error = (int)cogo_offload_run(self, &job);
        task_leave_hook(self);
    }
    if (!error && result)
        *result = join.result;
    return error;
}

REPLACEABLE_HOOK int pthread_join(pthread_t thread, void **result)
{
    co_task *self = hooked_task();
    if (self)
        return await_end(self, thread, result, NO_TIMEOUT);
    store_relaxed(cogo_thread_awaits_others(), true);
    int error = REAL(pthread_join)(thread, result);
    store_relaxed(cogo_thread_awaits_others(), false);
    return error;
}

/* Without a valid time, libc waits for as long as it takes. */
static struct moment join_moment(clockid_t clock, const struct timespec *time)
{
    return time && moment_is_valid(clock, time) ? to_moment(clock, time) : NO_TIMEOUT;
}

REPLACEABLE_HOOK int pthread_timedjoin_np(pthread_t thread, void **result,
                                          const struct timespec *time)
{
    co_task *self = hooked_task();
    if (!self)
        return REAL(pthread_timedjoin_np)(thread, result, time);
    return await_end(self, thread, result, join_moment(CLOCK_REALTIME, time));
}

REPLACEABLE_HOOK int pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
                                          const struct timespec *time)
{
    co_task *self = hooked_task();
    if (!self || !moment_is_valid(clock, &(struct timespec){0}))
        return REAL(pthread_clockjoin_np)(thread, result, clock, time);
    return await_end(self, thread, result, join_moment(clock, time));
}
