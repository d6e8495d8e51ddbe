/* Turning the process's first thread into a task: as the program is loaded, and in a child of fork.
 *
 * The task takes over the thread's stack and its identity, so every address, pthread_self and all
 * thread-local data stay as they were. The kernel thread goes on with a new stack and a new
 * identity, as the router of signals. */
#include "run/thread.h"

#include "arch/jump.h"
#include "base/memory.h"
#include "base/thread.h"
#include "hooks/pthread/exit.h"
#include "inspect/inspect.h"
#include "inspect/overflow.h"
#include "signals/signal_router.h"

#include <cogo/hooks.h>

#include <locale.h>
#include <pty.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ROUTER_STACK = 256 << 10, FAILURE_STATUS = 125 };
/* The runtime's descriptors begin here, or as far below the limit. */
enum { FIRST_DESCRIPTOR = 1024, ROOM_FOR_DESCRIPTORS = 128 };

struct adoption {
    struct thread *thread;
    struct thread_launch launch;
    char name[THREAD_NAME_SIZE];
    char *stack;
    size_t stack_size;
    struct identity *substitute;
};

static bool is_adopting;

/* Not inlined, as the thread pointer has just changed. */
static NOINLINE int launch(struct adoption *adoption)
{
    uselocale(LC_GLOBAL_LOCALE);
    return cogo_thread_launch(adoption->thread, &adoption->launch);
}

static void give_thread_away(void *arg)
{
    struct adoption *adoption = arg;
    adoption->thread->identity = cogo_identity_trade_home(adoption->substitute);
    if (launch(adoption))
        cogo_fatal(NULL, "there is no memory to make the main thread a task");
    cogo_router_run();
}

static void keep_descriptors_high(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t room =
        limit.rlim_cur / 2 < ROOM_FOR_DESCRIPTORS ? limit.rlim_cur / 2 : ROOM_FOR_DESCRIPTORS;
    cogo_lowest_own_descriptor =
        limit.rlim_cur - room < FIRST_DESCRIPTOR ? (int)(limit.rlim_cur - room) : FIRST_DESCRIPTOR;
}

/* The launcher has left its own id, which the program has too. */
static bool is_first_process(void)
{
    const char *first = getenv("COGO_RUN_PID");
    return !is_adopting && (!first || strtol(first, NULL, 10) == getpid());
}

/* The workers inherit the mask, and block everything. A fault is the program's to report. */
static int start_runtime(void)
{
    keep_descriptors_high();
    cogo_output_suffix = is_first_process() ? 0 : getpid();
    int error = co_start(&(co_config){.thread_identity = CO_IDENTITY_TASK});
    if (error)
        return error;
    cogo_overflow_uninstall();
    error = cogo_identities_are_automatic() ? cogo_router_open() : -ENOTSUP;
    if (error)
        co_stop(CO_FOREVER);
    return error;
}

/* Returns 0 as a task, or else a negative errno value. */
static int become_task(struct adoption *adoption)
{
    struct timespec used = {0};
    sys(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
    int saved = errno;
    locale_t locale = uselocale(NULL);
    adoption->launch.name = adoption->name;
    adoption->launch.mask = kernel_mask(SIG_SETMASK, blockable(UINT64_MAX));
    int error = start_runtime();
    struct thread *thread = adoption->thread = error ? NULL : cogo_thread_new();
    char *stack = thread ? cogo_map_stacks(ROUTER_STACK) : NULL;
    adoption->substitute = stack ? cogo_identity_take(true) : NULL;
    if (!adoption->substitute) {
        kernel_mask(SIG_SETMASK, adoption->launch.mask);
        errno = saved;
        return error ? error : -ENOMEM;
    }
    thread->id = getpid();
    thread->is_adopted = true;
    thread->clock.total = timespec_ns(&used);
    cogo_thread_use_stack(thread, adoption->stack, adoption->stack_size);
    sys(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL);
    cogo_threads_begin();
    cogo_jump(&thread->foreign_context,
              cogo_jump_prepare(stack + ROUTER_STACK, give_thread_away, adoption), 0);
    uselocale(locale);
    errno = saved;
    return 0;
}

/* What a child needs to know of the thread that forks. */
static bool describe_caller(struct adoption *adoption)
{
    *adoption = (struct adoption){0};
    pthread_attr_t attributes;
    int saved = errno;
    bool known = !pthread_getattr_np(pthread_self(), &attributes);
    if (known) {
        pthread_attr_getstack(&attributes, (void **)&adoption->stack, &adoption->stack_size);
        pthread_attr_destroy(&attributes);
    }
    prctl(PR_GET_NAME, adoption->name);
    sigaltstack(NULL, &adoption->launch.alternate_stack);
    struct own_signals *own = current_own_signals();
    if (own) {
        adoption->launch.cancellation = load_relaxed(&own->cancellation);
        adoption->launch.cleanups = cogo_cleanups_get(own->task);
    }
    errno = saved;
    return known;
}

/* A handler that has interrupted the runtime could not return to it in the child. */
static bool may_adopt_child(struct adoption *adoption)
{
    co_task *self = current_task();
    return is_adopting && hook_may_enter_runtime() && !cogo_hook_thread.exiting &&
           (!self || (current_thread() && !task_is_in_hook(self))) && describe_caller(adoption);
}

/* The value of a call that returns 0 in a child. A child without the means stays a plain thread. */
#define ADOPTING_CHILD(call)                      \
    (__extension__({                              \
        struct adoption adoption;                 \
        bool adopts = may_adopt_child(&adoption); \
        __auto_type outcome = (call);             \
        if (!outcome && adopts) {                 \
            cogo_thread_name(adoption.name);      \
            become_task(&adoption);               \
        }                                         \
        outcome;                                  \
    }))

HOOK pid_t fork(void)
{
    return ADOPTING_CHILD(REAL(fork)());
}

HOOK int daemon(int keeps_folder, int keeps_streams)
{
    return ADOPTING_CHILD(REAL(daemon)(keeps_folder, keeps_streams));
}

HOOK int forkpty(int *master, char *name, const struct termios *settings,
                 const struct winsize *size)
{
    return ADOPTING_CHILD(REAL(forkpty)(master, name, settings, size));
}

/* The linker puts this file last, so the rest of the library has been set up. */
__attribute__((constructor)) static void adopt_main_thread(void)
{
    struct adoption adoption;
    if (sys(SYS_gettid) != sys(SYS_getpid) || !co_hooks_available())
        return;
    /* Without /proc, libc cannot tell where the stack ends. */
    if (!describe_caller(&adoption)) {
        adoption.stack_size = 8 << 20;
        adoption.stack = (char *)__builtin_frame_address(0) - adoption.stack_size;
    }
    int error = become_task(&adoption);
    if (error == -EINVAL && is_first_process()) /* a setting is wrong, and has been reported */
        _exit(FAILURE_STATUS);
    is_adopting = !error;
    if (!error)
        return;
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, program_invocation_short_name);
    cogo_log_add(&line, " runs on kernel threads, as its threads cannot be made tasks: ");
    cogo_log_add(&line, error == -ENOTSUP    ? "there are no thread identities here"
                        : error == -EALREADY ? "a library has started the runtime already"
                                             : strerrordesc_np(-error));
    cogo_log_print(&line);
}
