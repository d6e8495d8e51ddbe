/* Futexes that are reached through libc's `syscall`, as those of std::future, std::latch and atomic
 * waits are. A task waits in the lot, and each wake goes to the kernel and then there. */
#include "hooks/pthread/lot.h"

#include "base/sys.h"
#include "hooks/offload.h"
#include "hooks/pthread/patience.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <string.h>
#include <unistd.h>

HOOK_FILE(futex);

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
    return sys(SYS_futex, call->word,
               FUTEX_WAIT_BITSET | (call->operation & FUTEX_PRIVATE_FLAG) | clock, call->value,
               call->until.ns == NEVER ? NULL : &time, NULL, call->bits);
}

static long wait_in_lot(co_task *self, const struct futex_call *call)
{
    struct bucket *bucket = cogo_lot_enter(call->word);
    /* Seq_cst: as lot.h says. The waker's system call is its barrier. */
    if (atomic_load(call->word) != call->value) {
        cogo_lot_leave(bucket);
        return -EAGAIN;
    }
    struct lot_wait wait = {call->word, WAIT_THREAD_LOCK, call->until, .flags = LOT_RETRIES};
    cogo_lot_queue(bucket, self, &wait);
    return cogo_lot_park(self, &wait) == LOT_TIMED_OUT ? -ETIMEDOUT : 0;
}

/* libstdc++ leaves out the flag that says that a future is private to the process. */
static bool is_future(const void *caller)
{
    static _Atomic(const void *) known;
    Dl_info info;
    if (load_relaxed(&known) == caller)
        return true;
    if (!dladdr(caller, &info) || !strstr(info.dli_fname, "/libstdc++"))
        return false;
    store_relaxed(&known, caller);
    return true;
}

static long await(co_task *self, struct futex_call call, const void *caller)
{
    /* The lot has no bit sets, and sees no other process. */
    bool in_lot = call.bits == FUTEX_BITSET_MATCH_ANY &&
                  (call.operation & FUTEX_PRIVATE_FLAG || is_future(caller));
    /* Such a wait may be tcmalloc's, which are all short. */
    if (cogo_program_has_allocator && call.until.clock == CLOCK_MONOTONIC &&
        call.until.ns < co_after(100 * MILLISECOND).ns && !is_future(caller))
        return wait_in_kernel(&call);
    if (!in_lot && call.until.ns == NEVER)
        check_object_wait(call.word, "a futex");
    task_enter_hook(self);
    long result = in_lot ? wait_in_lot(self, &call)
                         : cogo_offload(self, wait_in_kernel, &call, sizeof call, false);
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
        return woken < most ? woken + lot_wake(call->word, most - (int)woken) : woken;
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
    co_task *self = current_worker() && may_wait(&call, time) ? cogo_hooked_task(caller) : NULL;
    if (!self) {
        long result = sys(SYS_futex, arguments[0], arguments[1], arguments[2], arguments[3],
                          arguments[4], arguments[5]);
        return result < 0 ? result : wake(&call, (const void *)arguments[4], result);
    }
    if ((call.operation & FUTEX_CMD_MASK) == FUTEX_WAIT) {
        call.until.ns = deadline_after(time);
        return await(self, call, caller);
    }
    call.bits = (uint32_t)arguments[5];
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
        note_thread_is_known();
    if (number != SYS_futex)
        return REAL(syscall)(number, a, b, c, d, e, f);
    return libc_result(futex((const long[]){a, b, c, d, e, f}, __builtin_return_address(0)));
}

#endif
