/* The kernel's own calls for signals, beneath libc and the hooks. In a set, bit 0 is signal 1. */
#pragma once

#include "arch/compiler.h"
#include "base/futex.h"
#include "base/sys.h"

#include <time.h>

enum { KERNEL_SIGNALS = 64 };

/* libc keeps these for itself. With the second it has each thread change its user or groups. */
enum { SIGCANCEL = 32, SIGSETXID = 33 };

struct kernel_sigaction {
    void (*handler)(int number, siginfo_t *info, void *interrupted);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

ALWAYS_INLINE uint64_t signal_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

ALWAYS_INLINE uint64_t kernel_set(const sigset_t *set)
{
    uint64_t bits;
    __builtin_memcpy(&bits, set, sizeof bits);
    return bits;
}

/* The kernel never blocks the first two, and libc never the others. */
static inline uint64_t blockable(uint64_t set)
{
    return set & ~(signal_bit(SIGKILL) | signal_bit(SIGSTOP) | signal_bit(SIGCANCEL) |
                   signal_bit(SIGSETXID));
}

/* Changes the calling thread's mask, and returns the old one. */
ALWAYS_INLINE uint64_t kernel_mask(int how, uint64_t set)
{
    uint64_t old = 0;
    sys(SYS_rt_sigprocmask, how, &set, &old, sizeof set);
    return old;
}

/* For a lock that handlers take too, and that is therefore held only with all signals blocked.
 * Returns the thread's mask, which the unlock puts back. */
static inline uint64_t masked_lock(struct thread_lock *lock)
{
    uint64_t mask = kernel_mask(SIG_SETMASK, UINT64_MAX);
    thread_lock(lock);
    return mask;
}

static inline void masked_unlock(struct thread_lock *lock, uint64_t mask)
{
    thread_unlock(lock);
    kernel_mask(SIG_SETMASK, mask);
}

/* The blocked signals that are pending for the calling thread or for the process. */
static inline uint64_t kernel_pending(void)
{
    uint64_t set = 0;
    sys(SYS_rt_sigpending, &set, sizeof set);
    return set;
}

/* Takes a pending signal of the set. Returns its number, or 0. */
static inline int kernel_take(uint64_t set, siginfo_t *info)
{
    *info = (siginfo_t){0};
    long number = sys(SYS_rt_sigtimedwait, &set, info, &(struct timespec){0}, sizeof set);
    return info->si_signo = number > 0 ? (int)number : 0;
}

ALWAYS_INLINE struct kernel_sigaction kernel_action(int number)
{
    struct kernel_sigaction action = {0};
    sys(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask);
    return action;
}

ALWAYS_INLINE void kernel_set_action(int number, const struct kernel_sigaction *action)
{
    sys(SYS_rt_sigaction, number, action, NULL, sizeof action->mask);
}

/* Whether the thread's own instruction has raised it. */
ALWAYS_INLINE bool signal_is_fault(const siginfo_t *info)
{
    uint64_t faults = signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGFPE) |
                      signal_bit(SIGILL) | signal_bit(SIGTRAP) | signal_bit(SIGSYS);
    return faults & signal_bit(info->si_signo) && info->si_code > 0;
}

ALWAYS_INLINE bool signal_is_for_one_thread(const siginfo_t *info)
{
    /* The kernel raises the last two as if the process had, in the thread whose write failed. */
    return info->si_code == SI_TKILL || signal_is_fault(info) ||
           ((info->si_signo == SIGPIPE || info->si_signo == SIGXFSZ) &&
            info->si_pid == sys(SYS_getpid));
}

/* What tgkill would deliver, or with a value pthread_sigqueue. */
siginfo_t cogo_signal_from_here(int number, const union sigval *value);

/* Pass a signal on within the process. The kernel lets no thread forge a signal for another, so
 * these alter its code. The first returns 0 or a negative errno value. */
int cogo_signal_send_to_thread(int thread_id, siginfo_t info);
void cogo_signal_send_to_process(siginfo_t info);
/* Restores the code, and returns whether the signal is meant for one thread rather than any. */
bool cogo_signal_unseal(siginfo_t *info);
