/* Calls that name a thread. What pthread_self gives a task is an identity, which the kernel does
 * not know. Here it stands for the worker that runs the task, or that ran it last. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/masks.h"
#include "hooks/pthread/handles.h"
#include "signals/own_signals.h"
#include "signals/pending_signals.h"

#include <pthread.h>
#include <unistd.h>

HOOK_FILE(handles);

static pthread_t kernel_thread(pthread_t thread)
{
    const struct identity *identity = cogo_identity_of(thread);
    return identity ? cogo_identity_thread(identity) : thread;
}

REPLACEABLE_HOOK pid_t gettid(void)
{
    note_thread_is_known();
    return (pid_t)sys(SYS_gettid);
}

static bool may_be_sent(int number)
{
    return number > 0 && number < NSIG && (number < __SIGRTMIN || number >= SIGRTMIN);
}

/* Returns false if the caller has no signals of its own, or libc is to refuse the number. A signal
 * that is blocked then stays pending on this kernel thread for as long as the task runs there. */
static bool raise_own(int number, const union sigval *value)
{
    struct own_signals *own = in_vfork_child() ? NULL : current_own_signals();
    if (!own || !may_be_sent(number)) {
        co_task *self = may_be_sent(number) ? cogo_task_with_own_mask() : NULL;
        if (self)
            cogo_task_will_raise(self, number);
        note_thread_is_known();
        return false;
    }
    siginfo_t info = cogo_signal_from_here(number, value);
    cogo_own_signals_raise(own, &info, hooked_task());
    return true;
}

HOOK int raise(int number)
{
    return raise_own(number, NULL) ? 0 : REAL(raise)(number);
}

static int signal_identity(struct identity *identity, int number, const union sigval *value)
{
    if (!may_be_sent(number))
        return number ? EINVAL : 0;
    siginfo_t info = cogo_signal_from_here(number, value);
    int error = cogo_own_signals_send(identity, &info);
    if (error != -ESRCH)
        return -error;
    return -cogo_identity_signal(identity, number, value);
}

HOOK int pthread_kill(pthread_t thread, int number)
{
    if (pthread_equal(thread, pthread_self()))
        return raise_own(number, NULL) ? 0 : REAL(pthread_kill)(thread, number);
    struct identity *identity = cogo_identity_of(thread);
    return identity ? signal_identity(identity, number, NULL) : REAL(pthread_kill)(thread, number);
}

HOOK int pthread_sigqueue(pthread_t thread, int number, const union sigval value)
{
    bool is_self = pthread_equal(thread, pthread_self());
    if (is_self && raise_own(number, &value))
        return 0;
    struct identity *identity = is_self ? NULL : cogo_identity_of(thread);
    return identity ? signal_identity(identity, number, &value)
                    : REAL(pthread_sigqueue)(kernel_thread(thread), number, value);
}

NOINLINE int cogo_describe_thread(pthread_t thread, pthread_attr_t *attributes)
{
    int error = REAL(pthread_getattr_np)(kernel_thread(thread), attributes);
    void *bottom;
    size_t size;
    if (error || !pthread_equal(thread, pthread_self()) || co_stack_bounds(&bottom, &size))
        return error;
    pthread_attr_setguardsize(attributes, STACK_GUARD);
    /* On AArch64 a thread's smallest stack is larger than a task's, and libc takes no less. */
    if (pthread_attr_setstack(attributes, bottom, size))
        pthread_attr_setstack(attributes, (char *)bottom + size - PTHREAD_STACK_MIN,
                              (size_t)PTHREAD_STACK_MIN);
    return 0;
}

/* A sanitizer asks about each new thread before it is ready to run instrumented code there. */
UNSANITIZED REPLACEABLE_HOOK int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
    if (!cogo_thread_executor && thread == pthread_self())
        return REAL(pthread_getattr_np)(thread, attributes);
    return cogo_describe_thread(thread, attributes);
}

REPLACEABLE_HOOK int pthread_getaffinity_np(pthread_t thread, size_t size, cpu_set_t *cores)
{
    return REAL(pthread_getaffinity_np)(kernel_thread(thread), size, cores);
}

REPLACEABLE_HOOK int pthread_setaffinity_np(pthread_t thread, size_t size, const cpu_set_t *cores)
{
    return REAL(pthread_setaffinity_np)(kernel_thread(thread), size, cores);
}

REPLACEABLE_HOOK int pthread_getschedparam(pthread_t thread, int *policy,
                                           struct sched_param *parameters)
{
    return REAL(pthread_getschedparam)(kernel_thread(thread), policy, parameters);
}

REPLACEABLE_HOOK int pthread_setschedparam(pthread_t thread, int policy,
                                           const struct sched_param *parameters)
{
    return REAL(pthread_setschedparam)(kernel_thread(thread), policy, parameters);
}

REPLACEABLE_HOOK int pthread_setschedprio(pthread_t thread, int priority)
{
    return REAL(pthread_setschedprio)(kernel_thread(thread), priority);
}

REPLACEABLE_HOOK int pthread_getcpuclockid(pthread_t thread, clockid_t *clock)
{
    if (pthread_equal(thread, pthread_self()))
        note_thread_is_known();
    return REAL(pthread_getcpuclockid)(kernel_thread(thread), clock);
}

/* libc needs no /proc for the name of the thread that it takes itself to be on. */
pthread_t cogo_thread_for_name(pthread_t thread)
{
    return pthread_equal(thread, pthread_self()) ? thread : kernel_thread(thread);
}

REPLACEABLE_HOOK int pthread_getname_np(pthread_t thread, char *name, size_t size)
{
    return REAL(pthread_getname_np)(cogo_thread_for_name(thread), name, size);
}

REPLACEABLE_HOOK int pthread_setname_np(pthread_t thread, const char *name)
{
    return REAL(pthread_setname_np)(cogo_thread_for_name(thread), name);
}
