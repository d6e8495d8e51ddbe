/* Signal handlers. The kernel is given a wrapper, and the program is shown its own handler. Each of
 * the two kinds of handler has its own wrapper and table, so a signal that races with a change of
 * kind still finds a function of the type that the kernel expects.
 *
 * A sanitizer installs its own handlers through here before it is ready to check anything, and they
 * may interrupt its own code. */
#include "hooks/hook.h"

#include "base/futex.h"
#include "hooks/handlers.h"
#include "signals/own_signals.h"
#include "signals/pending_signals.h"

#include <limits.h>

HOOK_FILE(handlers);

typedef void (*info_handler)(int number, siginfo_t *info, void *interrupted);

/* Release and acquire: a handler sees what was written before it was installed. */
static _Atomic(sighandler_t) plain_handlers[NSIG];
static _Atomic(info_handler) info_handlers[NSIG];
static _Atomic uint64_t interrupting; /* as siginterrupt has set */

struct handler_runs cogo_handler_runs;

struct arrival {
    int number;
    siginfo_t *info;
    ucontext_t *interrupted;
    bool takes_info;
};

UNSANITIZED static void announce_run(int number)
{
    /* Seq_cst, all: a waiter counts itself in and then reads the count. */
    atomic_fetch_add(&cogo_handler_runs.counts[number - 1], 1);
    atomic_fetch_add(&cogo_handler_runs.count, 1);
    if (atomic_load(&cogo_handler_runs.watchers))
        futex_wake(&cogo_handler_runs.count, INT_MAX);
    if (atomic_load(&cogo_handler_runs.suspenders) && !in_vfork_child())
        cogo_internal_fd_ring(&cogo_handler_runs.bell);
}

UNSANITIZED static void call_handler(const struct arrival *it)
{
    if (it->takes_info)
        atomic_load_explicit(&info_handlers[it->number], memory_order_acquire)(it->number, it->info,
                                                                               it->interrupted);
    else
        atomic_load_explicit(&plain_handlers[it->number], memory_order_acquire)(it->number);
}

/* It may have interrupted anything, so the hooks are plain libc in it. */
UNSANITIZED static void run_without_hooks(const struct arrival *it)
{
    struct handler_frame frame;
    frame.outer = cogo_hook_thread.handler;
    frame.interrupted = it->interrupted;
    frame.is_for_fault = signal_is_fault(it->info);
    frame.addressee = it->info->si_code == SI_TKILL || it->info->si_code == SI_QUEUE
                          ? atomic_exchange(&cogo_signal_addressees[it->number - 1], NULL)
                          : NULL;
    frame.can_be_left =
        !sanitizer_present(SANITIZER_THREAD) && load_relaxed(&cogo_scheduler.worker_count);
    if (!frame.can_be_left || !sigsetjmp(frame.exit, false)) { // NOLINT(cert-err52-cpp)
        cogo_hook_thread.handler = &frame;
        cogo_hook_thread.in_handler = true;
        call_handler(it);
    }
    cogo_hook_thread.in_handler = frame.outer != NULL;
    cogo_hook_thread.handler = frame.outer;
}

static bool is_on_alternate_stack(const ucontext_t *interrupted)
{
    return (uintptr_t)interrupted - (uintptr_t)interrupted->uc_stack.ss_sp <
           interrupted->uc_stack.ss_size;
}

static void run_as_task(struct own_signals *own, const struct arrival *it)
{
    bool was_safe = own->at_safe_point;
    own->at_safe_point = false;
    bool restarts = kernel_action(it->number).flags & SA_RESTART;
    store_relaxed(&own->mask, kernel_mask(SIG_BLOCK, 0));
    bool may_wait = was_safe && !is_on_alternate_stack(it->interrupted);
    if (may_wait)
        call_handler(it);
    else
        run_without_hooks(it);
    /* The kernel restores both of these, and the task may be on another thread by now. */
    if (may_wait)
        sys(SYS_sigaltstack, NULL, &it->interrupted->uc_stack);
    store_relaxed(&own->mask, blockable(kernel_set(&it->interrupted->uc_sigmask)));
    own->handler_ran = true;
    own->handler_forbids_restart |= !restarts;
    own->at_safe_point = was_safe;
}

/* With SA_RESETHAND the kernel takes a handler away as it calls the wrapper, which may yet pass the
 * signal on. So the handler is put back first, and taken away again once it is sure to run. */
static void swap_if_single_use(int number, info_handler from, info_handler to)
{
    struct kernel_sigaction action = kernel_action(number);
    if (action.handler != from || !(action.flags & SA_RESETHAND))
        return;
    action.handler = to;
    kernel_set_action(number, &action);
}

UNSANITIZED static void receive(const struct arrival *it, info_handler wrapper)
{
    struct own_signals *own = NULL;
    bool is_used = load_relaxed(&cogo_own_signals_are_used) && !in_vfork_child();
    bool for_this_thread = is_used && cogo_signal_unseal(it->info);
    if (is_used && !(load_relaxed(&cogo_runtime_signals) & signal_bit(it->number))) {
        swap_if_single_use(it->number, NULL, wrapper);
        if (cogo_own_signals_intercept(it->info, for_this_thread))
            return;
        swap_if_single_use(it->number, wrapper, NULL);
        own = current_own_signals();
    }
    if (own)
        run_as_task(own, it);
    else
        run_without_hooks(it);
    announce_run(it->number);
}

UNSANITIZED static void run_plain_handler(int number, siginfo_t *info, void *interrupted)
{
    receive(&(struct arrival){number, info, interrupted, false}, run_plain_handler);
}

UNSANITIZED static void run_info_handler(int number, siginfo_t *info, void *interrupted)
{
    receive(&(struct arrival){number, info, interrupted, true}, run_info_handler);
}

/* Replaces the handler in `action` with its wrapper. A child of vfork shares our tables but has
 * handlers of its own, which therefore go unwrapped. */
UNSANITIZED static void wrap(int number, struct sigaction *action)
{
    sighandler_t handler = action->sa_handler;
    if (in_vfork_child())
        return;
    if (number == SIGPIPE)
        store_relaxed(&cogo_sigpipe_is_ignored, handler == SIG_IGN);
    if (handler == SIG_DFL || handler == SIG_IGN || handler == SIG_HOLD || handler == SIG_ERR)
        return;
    bool is_wrapper =
        action->sa_sigaction == run_plain_handler || action->sa_sigaction == run_info_handler;
    if (!is_wrapper && action->sa_flags & SA_SIGINFO) {
        atomic_store_explicit(&info_handlers[number], action->sa_sigaction, memory_order_release);
        action->sa_sigaction = run_info_handler;
    } else if (!is_wrapper) {
        atomic_store_explicit(&plain_handlers[number], handler, memory_order_release);
        action->sa_sigaction = run_plain_handler;
    }
    action->sa_flags |= SA_SIGINFO;
}

UNSANITIZED HOOK int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (number <= 0 || number >= NSIG)
        return REAL(sigaction)(number, action, old);
    sighandler_t plain = load_relaxed(&plain_handlers[number]);
    info_handler with_info = load_relaxed(&info_handlers[number]);
    struct sigaction wrapped;
    if (action) {
        wrapped = *action;
        wrap(number, &wrapped);
    }
    int result = REAL(sigaction)(number, action ? &wrapped : NULL, old);
    if (result || !old)
        return result;
    if (old->sa_sigaction == run_info_handler) {
        old->sa_sigaction = with_info;
    } else if (old->sa_sigaction == run_plain_handler) {
        old->sa_handler = plain;
        old->sa_flags &= ~SA_SIGINFO;
    }
    return 0;
}

static sighandler_t install(int number, sighandler_t handler, unsigned flags, bool masks_itself)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags};
    struct sigaction old;
    if (handler == SIG_ERR)
        errno = EINVAL;
    if (handler == SIG_ERR || (masks_itself && sigaddset(&action.sa_mask, number)) ||
        sigaction(number, &action, &old))
        return SIG_ERR;
    return old.sa_handler;
}

HOOK sighandler_t signal(int number, sighandler_t handler)
{
    bool interrupts =
        number > 0 && number < NSIG && load_relaxed(&interrupting) & signal_bit(number);
    return install(number, handler, interrupts ? 0 : SA_RESTART, true);
}
HOOK_ALIAS(bsd_signal, signal);
HOOK_ALIAS(ssignal, signal);

HOOK sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return install(number, handler, SA_RESETHAND | SA_NODEFER, false);
}
/* What `signal` means in a program compiled as strict ISO C. */
HOOK_ALIAS(__sysv_signal, sysv_signal);

HOOK int siginterrupt(int number, int interrupts)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action))
        return -1;
    if (interrupts)
        atomic_fetch_or(&interrupting, signal_bit(number));
    else
        atomic_fetch_and(&interrupting, ~signal_bit(number));
    action.sa_flags = interrupts ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
    return sigaction(number, &action, NULL);
}

HOOK int sigignore(int number)
{
    return install(number, SIG_IGN, 0, false) == SIG_ERR ? -1 : 0;
}

HOOK sighandler_t sigset(int number, sighandler_t handler)
{
    sigset_t set, before;
    struct sigaction old;
    sigemptyset(&set);
    if (sigaddset(&set, number) || sigaction(number, NULL, &old) ||
        (handler != SIG_HOLD && install(number, handler, 0, false) == SIG_ERR) ||
        sigprocmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &set, &before))
        return SIG_ERR;
    return sigismember(&before, number) ? SIG_HOLD : old.sa_handler;
}

/* A worker has an alternate stack, which a task with signals of its own does not see. */
HOOK int sigaltstack(const stack_t *stack, stack_t *old)
{
    struct own_signals *own = in_vfork_child() ? NULL : current_own_signals();
    if (!own)
        return REAL(sigaltstack)(stack, old);
    bool had_one = own->alternate_stack.ss_size;
    stack_t given = stack ? *stack : (stack_t){0};
    bool disables = given.ss_flags == SS_DISABLE;
    stack_t workers = {.ss_sp = executor_signal_stack(current_executor()),
                       .ss_size = SIGNAL_STACK_SIZE};
    if (REAL(sigaltstack)(!stack ? NULL : disables ? &workers : &given, old))
        return -1;
    if (stack)
        own->alternate_stack = disables ? (stack_t){0} : given;
    if (old && !had_one)
        *old = (stack_t){.ss_flags = SS_DISABLE};
    return 0;
}
