/* Waiting for a thread to end. Only libc can tell when it has, so the blocking pool waits. */
#include "hooks/pthread/lot.h"

#include "hooks/offload.h"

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

static int await_end(co_task *self, pthread_t thread, void **result, struct moment until)
{
    if (pthread_equal(thread, pthread_self()))
        return EDEADLK;
    struct join join = {.thread = thread, .until = until};
    int error = pthread_tryjoin_np(thread, &join.result);
    if (error == EBUSY) {
        task_enter_hook(self);
        error = (int)cogo_offload(self, join_in_libc, &join, sizeof join, false);
        task_leave_hook(self);
    }
    if (!error && result)
        *result = join.result;
    return error;
}

HOOK int pthread_join(pthread_t thread, void **result)
{
    co_task *self = hooked_task();
    return self ? await_end(self, thread, result, NO_TIMEOUT) : REAL(pthread_join)(thread, result);
}

/* Without a valid time, libc waits for as long as it takes. */
static struct moment join_moment(clockid_t clock, const struct timespec *time)
{
    return time && moment_is_valid(clock, time) ? to_moment(clock, time) : NO_TIMEOUT;
}

HOOK int pthread_timedjoin_np(pthread_t thread, void **result, const struct timespec *time)
{
    co_task *self = hooked_task();
    if (!self)
        return REAL(pthread_timedjoin_np)(thread, result, time);
    return await_end(self, thread, result, join_moment(CLOCK_REALTIME, time));
}

HOOK int pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
                              const struct timespec *time)
{
    co_task *self = hooked_task();
    if (!self || !moment_is_valid(clock, &(struct timespec){0}))
        return REAL(pthread_clockjoin_np)(thread, result, clock, time);
    return await_end(self, thread, result, join_moment(clock, time));
}
