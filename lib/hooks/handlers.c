/* Knowing when a signal handler runs. The kernel is given a wrapper, and the program is shown its
 * own handler. Each of the two kinds of handler has its own wrapper and table, so a signal that
 * races with a change of kind still finds a function of the type that the kernel expects.
 *
 * A sanitizer installs its own handlers through here before it is ready to check anything, and they
 * may interrupt its own code. */
#include "hooks/hook.h"

#include "base/futex.h"
#include "hooks/fortify.h"
#include "hooks/handlers.h"
#include "hooks/masks.h"
#include "sched/signal_mask.h"

#include <limits.h>
#include <setjmp.h>
#include <signal.h>

HOOK_FILE(handlers);

typedef void (*info_handler)(int number, siginfo_t *info, void *interrupted);

/* Release and acquire: a handler sees what was written before it was installed. */
static _Atomic(sighandler_t) plain_handlers[NSIG];
static _Atomic(info_handler) info_handlers[NSIG];

struct handler_runs cogo_handler_runs;

UNSANITIZED static void announce_run(void)
{
    /* Seq_cst, twice: pause counts itself in and then has the kernel read the count. */
    atomic_fetch_add(&cogo_handler_runs.count, 1);
    if (atomic_load(&cogo_handler_runs.watchers))
        futex_wake(&cogo_handler_runs.count, INT_MAX);
}

UNSANITIZED static void run_plain_handler(int number)
{
    bool nested = cogo_hook_thread.in_handler;
    cogo_hook_thread.in_handler = true;
    atomic_load_explicit(&plain_handlers[number], memory_order_acquire)(number);
    cogo_hook_thread.in_handler = nested;
    announce_run();
}

UNSANITIZED static void run_info_handler(int number, siginfo_t *info, void *interrupted)
{
    bool nested = cogo_hook_thread.in_handler;
    cogo_hook_thread.in_handler = true;
    atomic_load_explicit(&info_handlers[number], memory_order_acquire)(number, info, interrupted);
    cogo_hook_thread.in_handler = nested;
    announce_run();
}

/* Replaces the handler in `action` with its wrapper. A child of vfork shares our tables but has
 * handlers of its own, which therefore go unwrapped. */
UNSANITIZED static void wrap(int number, struct sigaction *action)
{
    sighandler_t handler = action->sa_handler;
    if (handler == SIG_DFL || handler == SIG_IGN || handler == SIG_HOLD || handler == SIG_ERR ||
        handler == run_plain_handler || action->sa_sigaction == run_info_handler ||
        in_vfork_child())
        return;
    if (action->sa_flags & SA_SIGINFO) {
        atomic_store_explicit(&info_handlers[number], action->sa_sigaction, memory_order_release);
        action->sa_sigaction = run_info_handler;
    } else {
        atomic_store_explicit(&plain_handlers[number], handler, memory_order_release);
        action->sa_handler = run_plain_handler;
    }
}

struct handlers {
    sighandler_t plain;
    info_handler info;
};

UNSANITIZED static struct handlers handlers_of(int number)
{
    return (struct handlers){load_relaxed(&plain_handlers[number]),
                             load_relaxed(&info_handlers[number])};
}

UNSANITIZED static void unwrap(struct sigaction *action, struct handlers handlers)
{
    if (action->sa_handler == run_plain_handler)
        action->sa_handler = handlers.plain;
    else if (action->sa_sigaction == run_info_handler)
        action->sa_sigaction = handlers.info;
}

UNSANITIZED HOOK int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (number <= 0 || number >= NSIG)
        return REAL(sigaction)(number, action, old);
    struct handlers before = handlers_of(number);
    struct sigaction wrapped;
    if (action) {
        wrapped = *action;
        wrap(number, &wrapped);
    }
    int result = REAL(sigaction)(number, action ? &wrapped : NULL, old);
    if (result == 0 && old)
        unwrap(old, before);
    return result;
}

static sighandler_t install(sighandler_t (*real)(int, sighandler_t), int number,
                            sighandler_t handler)
{
    if (number <= 0 || number >= NSIG)
        return real(number, handler);
    struct handlers before = handlers_of(number);
    struct sigaction action = {.sa_handler = handler};
    wrap(number, &action);
    action.sa_handler = real(number, action.sa_handler);
    unwrap(&action, before);
    return action.sa_handler;
}

HOOK sighandler_t signal(int number, sighandler_t handler)
{
    return install(REAL(signal), number, handler);
}
HOOK_ALIAS(bsd_signal, signal);

HOOK sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return install(REAL(sysv_signal), number, handler);
}
/* What `signal` means in a program compiled as strict ISO C. */
HOOK_ALIAS(__sysv_signal, sysv_signal);

/* A jump is taken to leave any handler that is running. It may bring a signal mask back, and the
 * mask of a handler that it leaves stays in force otherwise. */
UNSANITIZED static void prepare_jump(const sigjmp_buf target)
{
    bool changes_mask = target->__mask_was_saved || cogo_hook_thread.in_handler;
    cogo_hook_thread.in_handler = false;
    co_task *self = changes_mask ? cogo_task_with_own_mask() : NULL;
    if (self)
        cogo_task_sigmask_changed(self);
}

HOOK void siglongjmp(sigjmp_buf target, int value)
{
    prepare_jump(target);
    REAL(siglongjmp)(target, value);
    __builtin_unreachable();
}
HOOK_ALIAS(longjmp, siglongjmp);
HOOK_ALIAS(_longjmp, siglongjmp);

HOOK void __longjmp_chk(sigjmp_buf target, int value)
{
    prepare_jump(target);
    REAL(__longjmp_chk)(target, value);
    __builtin_unreachable();
}
