/* Semaphores. One that other processes may post is waited for in libc, on the blocking pool. Only
 * the oldest waiter of each group (sync/grouped_queue.h) does that, and the others wait their turn.
 */
#include "hooks/pthread/lot.h"

#include "base/sys.h"
#include "hooks/pthread/layouts.h"
#include "offload/offload.h"
#include "offload/turns.h"
#include "signals/own_signals.h"

#include <semaphore.h>

HOOK_FILE(semaphore);

static int attempt(void *semaphore)
{
    int saved = errno;
    int result = sem_trywait(semaphore) ? errno : 0;
    errno = saved;
    return result == EAGAIN ? EBUSY : result;
}

struct shared_wait {
    sem_t *semaphore;
    struct moment until;
};

static long wait_in_libc(void *request)
{
    const struct shared_wait *wait = request;
    struct timespec time = to_timespec(wait->until.ns);
    long result;
    do
        result = kernel_result(REAL(sem_clockwait)(wait->semaphore, wait->until.clock, &time));
    while (result == -EINTR);
    return result;
}

static long try_in_libc(void *request)
{
    const struct shared_wait *wait = request;
    int error = attempt(wait->semaphore);
    if (error != EBUSY)
        return -error;
    return moment_has_passed(wait->until) ? -ETIMEDOUT : JOB_PENDING;
}

/* A wall clock is read again each second, as it may have been set. */
static int64_t read_deadline(const void *request)
{
    struct moment until = ((const struct shared_wait *)request)->until;
    if (moment_has_passed(until))
        return 0;
    return until.clock == CLOCK_MONOTONIC || until.ns == NEVER
               ? until.ns
               : co_after(earlier(time_to_moment(until), SECOND)).ns;
}

/* Returns as the job does. */
static long wait_in_turn(co_task *self, const struct job *job, struct shared_wait *wait)
{
    struct job queued = *job;
    queued.key = &(struct job_key){{SYS_futex, (uintptr_t)wait->semaphore}};
    for (;;) {
        struct turn *turn;
        bool waited;
        int error =
            cogo_turn_take(self, &queued, read_deadline(wait), read_deadline, &turn, &waited);
        if (error && error != -ETIMEDOUT && error != -ENOMEM)
            return error;
        long result = waited ? try_in_libc(wait) : JOB_PENDING;
        /* With no memory for a timer it goes out of turn. */
        if (result == JOB_PENDING && error != -ETIMEDOUT)
            result = cogo_offload_run(self, job);
        cogo_turn_pass(turn);
        if (result != JOB_PENDING)
            return result;
    }
}

static int await_shared(co_task *self, sem_t *semaphore, struct moment until)
{
    check_object_wait(semaphore, "a semaphore");
    struct shared_wait wait = {semaphore, until};
    struct job job = {JOB_WAIT, wait_in_libc, &wait, sizeof wait, .poll = try_in_libc};
    /* The wait is then one that a signal can end. */
    if (current_own_signals()) {
        job.kind = JOB_CANCELLABLE_WAIT;
        job.reason = WAIT_SEMAPHORE;
    }
    co_shield_begin();
    int error = (int)-wait_in_turn(self, &job, &wait);
    co_shield_end();
    if (!error)
        happens_after(semaphore);
    return error;
}

static int await_count(co_task *self, sem_t *semaphore, struct moment until)
{
    if (hook_is_diverted(self))
        cogo_test_cancellation(self, true);
    task_enter_hook(self);
    wait_spend_budget();
    int error = attempt(semaphore);
    if (error == EBUSY && has_attribute(semaphore, cogo_attribute_bits()->shared_semaphore)) {
        error = await_shared(self, semaphore, until);
    } else if (error == EBUSY) {
        struct lot_wait wait = {semaphore, WAIT_SEMAPHORE, until, .flags = LOT_GIVES_EINTR};
        error = cogo_lot_await(self, wait, false, attempt, semaphore);
    }
    task_step_out_of_hook(self);
    if (error == EINTR)
        hooks_of(self)->has_timeout = until.ns != NEVER;
    return error;
}

static int take(co_task *self, sem_t *semaphore, struct moment until)
{
    int error;
    do
        error = await_count(self, semaphore, until);
    while (hook_is_diverted(self) && cogo_hook_divert(self, error == EINTR) && error == EINTR);
    return (int)libc_result(-error);
}

HOOK int sem_wait(sem_t *semaphore)
{
    co_task *self = hooked_task();
    return self ? take(self, semaphore, NO_TIMEOUT) : REAL(sem_wait)(semaphore);
}

HOOK int sem_timedwait(sem_t *semaphore, const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(CLOCK_REALTIME, time))
        return take(self, semaphore, to_moment(CLOCK_REALTIME, time));
    return REAL(sem_timedwait)(semaphore, time);
}

HOOK int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *time)
{
    co_task *self = hooked_task();
    if (self && moment_is_valid(clock, time))
        return take(self, semaphore, to_moment(clock, time));
    return REAL(sem_clockwait)(semaphore, clock, time);
}

static bool take_for_waiter(void *semaphore)
{
    return attempt(semaphore) == 0;
}

static bool post_again(co_task *task)
{
    return sem_post(offer_object(task)) == 0;
}

HOOK int sem_post(sem_t *semaphore)
{
    static const struct lot_handover handover = {take_for_waiter, post_again};
    int result = REAL(sem_post)(semaphore);
    if (lot_may_hold(semaphore))
        cogo_lot_release(&(struct lot_release){semaphore, 1, .handover = &handover});
    return result;
}
