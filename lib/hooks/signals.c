/* Waiting for signals. */
#include "hooks/hook.h"

#include "base/futex.h"
#include "hooks/handlers.h"
#include "hooks/readiness.h"
#include "hooks/signal_fd.h"
#include "offload/offload.h"
#include "signals/own_signals.h"
#include "signals/pending_signals.h"

#include <unistd.h>

HOOK_FILE(signals);

struct signal_wait {
    struct readiness readiness;
    siginfo_t *info;
};

static long take_signal(struct readiness *readiness)
{
    siginfo_t *info = container_of(readiness, struct signal_wait, readiness)->info;
    uint64_t set = kernel_set(readiness->signals);
    struct identity *identity = readiness->listening.identity;
    int number = identity ? cogo_pending_signal_take(identity, set, info) : 0;
    return number ? number : kernel_take(set, info);
}

static long await_own_signal(co_task *self, struct own_signals *own, uint64_t set, siginfo_t *info,
                             int64_t wanted)
{
    int64_t deadline = wait_deadline(self, (co_deadline){wanted});
    store_relaxed(&own->awaited, set);
    long result;
    for (int outcome = 0; !(result = cogo_own_signals_take(own, set, info));) {
        if (outcome || deadline_has_passed(deadline)) {
            result = outcome && outcome != -ETIMEDOUT ? outcome
                     : deadline == wanted             ? 0
                                                      : -ETIMEDOUT;
            break;
        }
        wait_begin(self, WAIT_SIGNAL, NULL, true);
        outcome = cogo_wait_park(self, deadline);
    }
    store_relaxed(&own->awaited, 0);
    own->interrupted &= result < 0;
    return result;
}

static long await_signal(co_task *self, const sigset_t *set, siginfo_t *info, int64_t deadline)
{
    siginfo_t taken;
    struct signal_wait wait = {{.look = take_signal, .signals = set}, &taken};
    struct own_signals *own = current_own_signals();
    long number = own ? await_own_signal(self, own, blockable(kernel_set(set)), &taken, deadline)
                      : cogo_await_readiness(self, &wait.readiness, deadline);
    if (number > 0 && info) {
        *info = taken;
        /* libc hides that raise and pthread_kill use tgkill. */
        info->si_code = taken.si_code == SI_TKILL ? SI_USER : taken.si_code;
    }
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
    long result;
    do {
        co_task *self = hook_begin_interruptible();
        if (!self)
            return REAL(sigwait)(set, number);
        result = await_signal(self, set, NULL, NEVER);
        hook_unpin(self);
    } while (result == -EINTR);
    if (result < 0)
        return (int)-result;
    *number = (int)result;
    return 0;
}

struct suspension {
    struct readiness readiness;
    uint32_t runs;
};

static uint32_t count_runs(const sigset_t *mask)
{
    uint32_t runs = 0;
    /* Seq_cst: see announce_run. */
    for (uint64_t each = ~kernel_set(mask); each; each &= each - 1)
        runs += atomic_load(&cogo_handler_runs.counts[__builtin_ctzll(each)]);
    return runs;
}

static long look_for_admitted_handler(struct readiness *readiness)
{
    if (count_runs(readiness->mask) != container_of(readiness, struct suspension, readiness)->runs)
        return -EINTR;
    return cogo_look_by_polling(&(struct readiness){.mask = readiness->mask});
}

/* The kernel may run the handler of a signal that is not blocked on any thread. */
static long suspend_ordinary_task(co_task *self, const sigset_t *mask)
{
    struct pollfd bell = {.events = POLLIN};
    struct suspension suspension = {
        {.look = look_for_admitted_handler, .descriptors = &bell, .count = 1, .mask = mask},
        count_runs(mask)};
    long result;
    do {
        struct signal_fd *shared;
        int error = cogo_signal_fd_open_bell(&shared);
        if (error)
            return error;
        bell.fd = shared->file.entry->fd;
        atomic_fetch_add(&cogo_handler_runs.suspenders, 1);
        result = cogo_await_readiness(self, &suspension.readiness, NEVER);
        atomic_fetch_sub_explicit(&cogo_handler_runs.suspenders, 1, memory_order_relaxed);
        /* A program that closes every descriptor closes this one too. */
        cogo_signal_fd_release(shared, result == -EBADF);
    } while (result == -EBADF);
    return result;
}

static long suspend_with_own_signals(co_task *self, const sigset_t *mask)
{
    struct readiness readiness = {.look = cogo_look_by_polling, .mask = mask};
    return cogo_await_readiness(self, &readiness, NEVER);
}

HOOK int sigsuspend(const sigset_t *mask)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(sigsuspend)(mask);
    return (int)hook_end(self, current_own_signals() ? suspend_with_own_signals(self, mask)
                                                     : suspend_ordinary_task(self, mask));
}

/* What sigpause means in a program that is compiled today. */
HOOK int __xpg_sigpause(int number);

int __xpg_sigpause(int number)
{
    sigset_t mask;
    return sigprocmask(SIG_BLOCK, NULL, &mask) || sigdelset(&mask, number) ? -1 : sigsuspend(&mask);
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

/* An ordinary task has no thread for the kernel to choose, so a handler on any thread ends its
 * pause. */
HOOK int pause(void)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(pause)();
    if (current_own_signals())
        return (int)hook_end(self, suspend_with_own_signals(self, NULL));
    /* Seq_cst, twice: see announce_run. */
    atomic_fetch_add(&cogo_handler_runs.watchers, 1);
    uint32_t seen = atomic_load(&cogo_handler_runs.count);
    struct job job = {JOB_CANCELLABLE_WAIT,     .run = await_handler,
                      .request = &seen,         .size = sizeof seen,
                      .poll = look_for_handler, .key = &(struct job_key){{SYS_futex, seen}},
                      .reason = WAIT_SIGNAL};
    long result = cogo_offload_run(self, &job);
    atomic_fetch_sub_explicit(&cogo_handler_runs.watchers, 1, memory_order_relaxed);
    return (int)hook_end(self, result);
}
