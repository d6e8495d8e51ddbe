/* Futexes that are reached through libc's `syscall`, as those of std::future, std::latch and atomic
 * waits are. A task waits in the lot, and each wake goes to the kernel and then there. */
#include "hooks/pthread/lot.h"

#include "base/sys.h"
#include "hooks/allocator.h"
#include "hooks/pthread/library.h"
#include "hooks/pthread/private_memory.h"
#include "offload/offload.h"
#include "signals/own_signals.h"

#include <linux/futex.h>
#include <sys/wait.h>
#include <unistd.h>

HOOK_FILE(futex);

/* The program gets the result, so no fault is injected. */
#define programs_futex(...) SYS_PADDED(arch_syscall, SYS_futex, __VA_ARGS__, 0)

/* Elsewhere the runtime makes its own system calls through `syscall`. */
#ifndef COGO_UCONTEXT

struct futex_call {
    _Atomic uint32_t *word;
    int operation;
    uint32_t value;
    struct moment until;
    uint32_t bits;
};

static long wait_in_kernel(void *request)
{
    const struct futex_call *call = request;
    struct timespec time = to_timespec(call->until.ns);
    int clock = call->until.clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0;
    return programs_futex(call->word,
                          FUTEX_WAIT_BITSET | (call->operation & FUTEX_PRIVATE_FLAG) | clock,
                          call->value, call->until.ns == NEVER ? NULL : &time, NULL, call->bits);
}

/* For want of a thread. It would miss a wake that changes nothing, so it gives a spurious one. */
static long look_at_word(void *request)
{
    struct futex_call call = *(const struct futex_call *)request;
    bool late = moment_has_passed(call.until);
    call.until = (struct moment){CLOCK_MONOTONIC, 0};
    long result = wait_in_kernel(&call);
    return result == -ETIMEDOUT && !late ? 0 : result;
}

/* The kernel itself wakes a word that holds a thread's id when that thread ends, if the word was
 * given to clone or is a robust lock. Such a wait is never marked private. */
static bool kernel_may_wake(const struct futex_call *call)
{
    long id = call->value & FUTEX_TID_MASK;
    if (call->operation & FUTEX_PRIVATE_FLAG || id <= 1)
        return false;
    siginfo_t info;
    return !sys(SYS_tgkill, sys(SYS_getpid), id, 0) ||
           !sys(SYS_waitid, P_PID, id, &info, WEXITED | WNOHANG | WNOWAIT | __WALL, NULL);
}

static long wait_in_lot(co_task *self, const struct futex_call *call)
{
    int flags = LOT_RETRIES | (kernel_may_wake(call) ? LOT_POLLS : 0);
    struct bucket *bucket = cogo_lot_enter(call->word);
    /* Seq_cst: as lot.h says. The waker's system call is its barrier. */
    if (atomic_load(call->word) != call->value) {
        cogo_lot_leave(bucket);
        return -EAGAIN;
    }
    struct lot_wait wait = {call->word, WAIT_THREAD_LOCK, call->until, flags, .bits = call->bits};
    cogo_lot_queue(bucket, self, &wait);
    enum lot_outcome outcome = cogo_lot_park(self, &wait);
    if (outcome == LOT_INTERRUPTED)
        return cogo_hook_divert(self, false) ? 0 : -EINTR;
    return outcome == LOT_TIMED_OUT ? -ETIMEDOUT : 0;
}

/* A future is private to the process, which matters where /proc cannot say so. */
static bool is_future(const void *caller)
{
    static _Atomic(const void *) known;
    if (load_relaxed(&known) == caller)
        return true;
    if (!cogo_is_in_library(caller, "libstdc++"))
        return false;
    store_relaxed(&known, caller);
    return true;
}

/* tcmalloc's locks wait in this way, and never for long. */
static bool may_be_in_allocator(const struct futex_call *call, const void *caller)
{
    return cogo_may_be_allocator_code(caller) && !cogo_allocator_uses_mutexes() &&
           call->operation & FUTEX_PRIVATE_FLAG && call->until.clock == CLOCK_MONOTONIC &&
           call->until.ns < co_after(100 * MILLISECOND).ns;
}

static long await(co_task *self, struct futex_call call, const void *caller)
{
    if (!call.bits)
        return -EINVAL;
    if (!task_has_own_identity(self) && may_be_in_allocator(&call, caller))
        return wait_in_kernel(&call);
    /* The lot sees no other process. */
    bool in_lot = call.operation & FUTEX_PRIVATE_FLAG || cogo_memory_is_private(call.word) ||
                  is_future(caller);
    if (!in_lot && current_own_signals()) /* see hooks/in_place.h */
        return wait_in_kernel(&call);
    if (!in_lot && call.until.ns == NEVER)
        check_object_wait(call.word, "a futex");
    task_enter_hook(self);
    struct job job = {JOB_WAIT, wait_in_kernel, &call, sizeof call, .poll = look_at_word};
    long result = in_lot ? wait_in_lot(self, &call) : cogo_offload_run(self, &job);
    task_leave_hook(self);
    return result;
}

static bool may_wait(const struct futex_call *call, const struct timespec *time)
{
    int command = call->operation & ~FUTEX_PRIVATE_FLAG;
    return (command == FUTEX_WAIT || (command & ~FUTEX_CLOCK_REALTIME) == FUTEX_WAIT_BITSET) &&
           call->word && (uintptr_t)call->word % sizeof *call->word == 0 &&
           (!time || timespec_is_valid(time));
}

/* Adds the tasks to the `woken` threads. Any that would have been moved to `other` are woken. */
static long wake(const struct futex_call *call, const void *other, long woken)
{
    int most = (int)call->value > 0 ? (int)call->value : 1;
    switch (call->operation & FUTEX_CMD_MASK) {
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        if (woken >= most || !lot_may_hold(call->word))
            return woken;
        return woken + cogo_lot_release(&(struct lot_release){call->word, most - (int)woken,
                                                              .bits = call->bits});
    case FUTEX_WAKE_OP:
        return woken + lot_wake(other, EVERYONE) + lot_wake(call->word, EVERYONE);
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
        return woken + lot_wake(call->word, EVERYONE);
    default:
        return woken;
    }
}

static NOINLINE long futex(const long arguments[6], const void *caller)
{
    struct futex_call call = {(_Atomic uint32_t *)arguments[0], (int)arguments[1],
                              (uint32_t)arguments[2], NO_TIMEOUT, FUTEX_BITSET_MATCH_ANY};
    const struct timespec *time = (const struct timespec *)arguments[3];
    int command = call.operation & FUTEX_CMD_MASK;
    if (command == FUTEX_WAIT_BITSET || command == FUTEX_WAKE_BITSET)
        call.bits = (uint32_t)arguments[5];
    co_task *self = current_executor() && may_wait(&call, time) ? cogo_hooked_task(caller) : NULL;
    if (!self) {
        long result = programs_futex(arguments[0], arguments[1], arguments[2], arguments[3],
                                     arguments[4], arguments[5]);
        return result < 0 ? result : wake(&call, (const void *)arguments[4], result);
    }
    if (command == FUTEX_WAIT) {
        call.until.ns = deadline_after(time);
        return await(self, call, caller);
    }
    if (time)
        call.until = to_moment(
            call.operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC, time);
    return await(self, call, caller);
}

/* Like libc's, it takes six arguments whether or not they were passed. */
HOOK long cogo_syscall(long number, long a, long b, long c, long d, long e,
                       long f) __asm__("syscall");

long cogo_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_gettid)
        return gettid();
    if (number == SYS_tgkill)
        return tgkill((pid_t)a, (pid_t)b, (int)c);
    if (number != SYS_futex)
        return REAL(syscall)(number, a, b, c, d, e, f);
    return libc_result(futex((const long[]){a, b, c, d, e, f}, __builtin_return_address(0)));
}

#endif
