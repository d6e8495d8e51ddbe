/* pthread_once, and the guards of C++'s static initialisers. They are done here for threads too:
 * libc chains a record of each running routine from its thread, where tasks would tangle them, and
 * a C++ runtime that is linked statically has no guards left to pass a call on to. */
#include "hooks/pthread/lot.h"

#include "base/futex.h"
#include "hooks/pthread/holder.h"

HOOK_FILE(once);

/* A word is 0, or one of these. */
struct gate {
    _Atomic uint32_t *word;
    uint32_t running, done;
    uint32_t awaited; /* a bit that waiters add to `running`, or 0 */
};

enum { ALREADY_DONE = -1 };

static bool is_done(struct gate gate)
{
    /* Acquire: pairs with the exchange in leave. */
    if (atomic_load_explicit(gate.word, memory_order_acquire) != gate.done)
        return false;
    happens_after(gate.word);
    return true;
}

static int attempt(void *object)
{
    const struct gate *gate = object;
    for (;;) {
        /* Seq_cst, twice: pairs with the exchange in leave, as lot.h says. */
        uint32_t seen = atomic_load(gate->word);
        if (seen == gate->done)
            return ALREADY_DONE;
        bool busy = (seen & ~gate->awaited) == gate->running;
        uint32_t wanted = busy ? gate->running | gate->awaited : gate->running;
        if (seen == wanted || atomic_compare_exchange_weak(gate->word, &seen, wanted))
            return busy ? EBUSY : 0;
    }
}

/* Returns true if the caller is to run the routine. `self` is NULL where hooks may not switch. */
static bool enter(co_task *self, struct gate gate)
{
    int result = attempt(&gate);
    if (result == EBUSY && (self || !cogo_hook_thread.in_handler)) {
        struct lot_wait wait = {gate.word, WAIT_ONCE, .until = NO_TIMEOUT};
        result = cogo_lot_await(self ? self : cogo_thread_task(), wait, false, attempt, &gate);
    }
    /* The handler may have interrupted a wait of its thread's. */
    for (unsigned attempts = 0; result == EBUSY; result = attempt(&gate))
        cogo_backoff(&attempts);
    happens_after(gate.word);
    return holder_note(result) == 0;
}

static void leave(struct gate gate, bool done)
{
    holder_note_unlock();
    happens_before(gate.word);
    if (atomic_exchange(gate.word, done ? gate.done : 0) & gate.awaited)
        sys(SYS_futex, gate.word, FUTEX_WAKE, EVERYONE);
    lot_wake(gate.word, EVERYONE);
}

struct run {
    struct gate gate;
    bool done;
};

static void end_run(const struct run *run)
{
    leave(run->gate, run->done);
}

/* libstdc++'s call_once passes its function to the first of these in the two thread-local
 * variables, which other tasks overwrite while the caller waits. */
extern void __once_proxy(void) __attribute__((weak, visibility("default")));
extern __thread void *_ZSt15__once_callable __attribute__((weak, visibility("default")));
extern __thread void *_ZSt11__once_call __attribute__((weak, visibility("default")));

static bool enter_for_call_once(co_task *self, struct gate gate)
{
    void *callable = _ZSt15__once_callable;
    void *call = _ZSt11__once_call;
    bool entered = enter(self, gate);
    _ZSt15__once_callable = callable;
    _ZSt11__once_call = call;
    return entered;
}

static NOINLINE void run_once(co_task *self, struct gate gate, void (*routine)(void))
{
    if (!(self && routine == __once_proxy ? enter_for_call_once(self, gate) : enter(self, gate)))
        return;
    /* An exception, a cancellation or pthread_exit leaves the routine for the next caller. */
    struct run run __attribute__((cleanup(end_run))) = {gate, false};
    routine();
    run.done = true; // NOLINT(clang-analyzer-deadcode.DeadStores)
}

HOOK int pthread_once(pthread_once_t *control, void (*routine)(void))
{
    /* glibc's values. A routine that was running at a fork is not running in the child. */
    struct gate gate = {(_Atomic uint32_t *)control, (uint32_t)cogo_fork_epoch << 2 | 1, 2, 0};
    if (unlikely(!is_done(gate)))
        run_once(hooked_task(), gate, routine);
    return 0;
}

/* Compiled code reads the first byte, and the next two are used as libstdc++ does, since a
 * library with a hidden copy of that may share a guard. */
static struct gate guard_gate(int64_t *guard)
{
    static const union {
        uint8_t bytes[4];
        uint32_t word;
    } running = {{0, 1}}, done = {{1}}, awaited = {{0, 0, 1}};
    return (struct gate){(_Atomic uint32_t *)guard, running.word, done.word, awaited.word};
}

/* Weak, to give way to a sanitizer's. */
#define GUARD_HOOK HOOK __attribute__((weak))

GUARD_HOOK int __cxa_guard_acquire(int64_t *guard);
GUARD_HOOK void __cxa_guard_release(int64_t *guard);
GUARD_HOOK void __cxa_guard_abort(int64_t *guard);

HOOK int __cxa_guard_acquire(int64_t *guard)
{
    extern char __libc_single_threaded __attribute__((weak, visibility("default")));
    struct gate gate = guard_gate(guard);
    if (load_relaxed(gate.word) == gate.running && &__libc_single_threaded &&
        __libc_single_threaded)
        cogo_fatal(NULL, "a static variable is used by its own initialiser");
    return enter(hooked_task(), gate);
}

HOOK void __cxa_guard_release(int64_t *guard)
{
    leave(guard_gate(guard), true);
}

HOOK void __cxa_guard_abort(int64_t *guard)
{
    leave(guard_gate(guard), false);
}
