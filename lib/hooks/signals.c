/* Waiting for signals. */
#include "hooks/hook.h"

#include "base/futex.h"
#include "hooks/handlers.h"
#include "hooks/readiness.h"
#include "offload/offload.h"

#include <unistd.h>

HOOK_FILE(signals);

struct signal_wait {
    struct readiness readiness;
    siginfo_t *info;
};

static long take_signal(struct readiness *readiness)
{
    siginfo_t *info = container_of(readiness, struct signal_wait, readiness)->info;
    struct timespec zero = {0};
    long number = sys(SYS_rt_sigtimedwait, readiness->signals, info, &zero, KERNEL_SIGSET_SIZE);
    /* libc hides that raise and pthread_kill use tgkill. */
    if (number > 0 && info && info->si_code == SI_TKILL)
        info->si_code = SI_USER;
    return number == -EAGAIN ? 0 : number;
}

static long await_signal(co_task *self, const sigset_t *set, siginfo_t *info, int64_t deadline)
{
    struct signal_wait wait = {{.look = take_signal, .signals = set}, info};
    long number = cogo_await_readiness(self, &wait.readiness, deadline);
    return number ? number : -EAGAIN;
}

HOOK int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    co_task *self = !timeout || timespec_is_valid(timeout) ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(sigtimedwait)(set, info, timeout);
    return (int)hook_end(self, await_signal(self, set, info, deadline_after(timeout)));
}

HOOK int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(sigwaitinfo)(set, info);
    return (int)hook_end(self, await_signal(self, set, info, NEVER));
}

HOOK int sigwait(const sigset_t *set, int *number)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(sigwait)(set, number);
    int result = (int)await_signal(self, set, NULL, NEVER);
    hook_unpin(self);
    if (result < 0)
        return -result;
    *number = result;
    return 0;
}

HOOK int sigsuspend(const sigset_t *mask)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(sigsuspend)(mask);
    struct readiness readiness = {.look = cogo_look_by_polling, .mask = mask};
    return (int)hook_end(self, cogo_await_readiness(self, &readiness, NEVER));
}

static long look_for_handler(void *seen)
{
    return load_relaxed(&cogo_handler_runs.count) == *(uint32_t *)seen ? JOB_PENDING : -EINTR;
}

static long await_handler(void *seen)
{
    while (look_for_handler(seen) == JOB_PENDING)
        cogo_cancellable_syscall(SYS_futex, (long)&cogo_handler_runs.count, FUTEX_WAIT_PRIVATE,
                                 *(uint32_t *)seen);
    return -EINTR;
}

/* A task has no thread for the kernel to choose, so a handler on any thread ends its pause. */
HOOK int pause(void)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(pause)();
    /* Seq_cst, twice: see announce_run. */
    atomic_fetch_add(&cogo_handler_runs.watchers, 1);
    uint32_t seen = atomic_load(&cogo_handler_runs.count);
    struct job job = {JOB_CANCELLABLE_WAIT, .run = await_handler,     .request = &seen,
                      .size = sizeof seen,  .poll = look_for_handler, .reason = WAIT_SIGNAL};
    long result = cogo_offload_run(self, &job);
    atomic_fetch_sub_explicit(&cogo_handler_runs.watchers, 1, memory_order_relaxed);
    return (int)hook_end(self, result);
}
