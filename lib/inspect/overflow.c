/* Naming the task that ends the process, by overflowing its stack or with an exception. */
#include "inspect/overflow.h"

#include "sched/operations.h"
#include "sched/shared_stack.h"
#include <unwind.h>

/* The kernel faults without an address when a signal's frame does not fit. */
enum { SIGNAL_FRAME = 16 << 10 };

static struct sigaction previous;

static bool hit_guard(const char *bottom, const siginfo_t *info, const ucontext_t *interrupted)
{
    uintptr_t guard = (uintptr_t)bottom - STACK_GUARD;
    if (info->si_code == SI_KERNEL)
        return cpu_interrupted_stack(interrupted) - guard < STACK_GUARD + SIGNAL_FRAME;
    return info->si_code > 0 && (uintptr_t)info->si_addr - guard < STACK_GUARD;
}

static bool report_overflow(const siginfo_t *info, const ucontext_t *interrupted)
{
    struct executor *executor = current_executor();
    co_task *task = executor ? running_task(executor) : NULL;
    if (!task)
        return false;
    bool shared = task->kind == TASK_SHARED && !task->nested;
    stack_id stack = task->nested ? task->nested->stack : task->stack;
    if (!shared && !stack)
        return false;
    size_t size = shared ? shared_stack_size(executor) : stack_extent(stack);
    char *bottom = shared ? shared_stack_bottom(executor) : stack_bottom(stack);
    if (!hit_guard(bottom, info, interrupted))
        return false;
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add_task(&line, task);
    cogo_log_add(&line, ": stack overflow beyond ");
    cogo_log_add_number(&line, size >> 10);
    if (task->nested)
        cogo_log_add(&line, " KiB in a generator; raise the stack_size of its co_generator_new");
    else if (in_libco_coroutine())
        cogo_log_add(&line, shared ? " KiB; raise the size given to co_alloc_sharestack"
                                   : " KiB; raise stCoRoutineAttr_t.stack_size");
    else if (shared)
        cogo_log_add(&line, " KiB; raise co_config.shared_stack_size or COGO_SHARED_STACK_SIZE");
    else
        cogo_log_add(&line, " KiB; raise co_attr.stack_size or COGO_STACK_SIZE");
    cogo_log_print(&line);
    return true;
}

static void on_fault(int signal, siginfo_t *info, void *interrupted)
{
    struct sigaction next = previous;
    bool sent = info->si_code <= 0;
    if (report_overflow(info, interrupted) || next.sa_handler == SIG_DFL ||
        (next.sa_handler == SIG_IGN && !sent)) {
        sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        /* A real fault happens again on return, and leaves its own address in the core file. */
        if (sent || info->si_code == SI_KERNEL)
            (void)raise(signal);
        return;
    }
    if ((unsigned)next.sa_flags & SA_RESETHAND)
        previous = (struct sigaction){.sa_handler = SIG_DFL};
    if (next.sa_handler == SIG_IGN)
        return;
    if (next.sa_flags & SA_SIGINFO)
        next.sa_sigaction(signal, info, interrupted);
    else
        next.sa_handler(signal);
}

void cogo_overflow_install(void)
{
    struct sigaction present;
    sigaction(SIGSEGV, NULL, &present);
    if (present.sa_sigaction == on_fault)
        return;
    previous = present;
    present.sa_sigaction = on_fault;
    present.sa_flags = SA_SIGINFO | SA_ONSTACK | (previous.sa_flags & (SA_NODEFER | SA_RESTART));
    sigaction(SIGSEGV, &present, NULL);
}

void cogo_overflow_uninstall(void)
{
    struct sigaction present;
    sigaction(SIGSEGV, NULL, &present);
    if (present.sa_sigaction == on_fault)
        sigaction(SIGSEGV, &previous, NULL);
}

/* Naming the task that an exception escapes from. The search for a handler has then reached the
 * bottom of the stack. It goes on to fail, so the C++ runtime calls std::terminate, with the
 * exception current and the stack intact. */

/* Named in assembly, which link-time optimisation does not read. */
__attribute__((used)) int cogo_context_unwound(int version, int actions)
{
    (void)version;
    struct executor *executor = current_executor();
    if (actions & _UA_SEARCH_PHASE && executor && running_task(executor)) {
        struct log_buffer line;
        cogo_log_begin(&line);
        cogo_log_add_task(&line, running_task(executor));
        cogo_log_add(&line, ": an exception was not caught");
        cogo_log_print(&line);
    }
    return _URC_CONTINUE_UNWIND;
}
