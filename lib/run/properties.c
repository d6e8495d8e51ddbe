/* A thread's id, name and stack. These stand in for hooks of hooks/pthread/handles.c. */
#include "run/thread.h"

#include "hooks/pthread/handles.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

HOOK pid_t gettid(void)
{
    struct thread *thread = current_thread();
    if (thread)
        return thread->id;
    note_thread_is_known();
    return (pid_t)sys(SYS_gettid);
}

HOOK int tgkill(pid_t process, pid_t id, int number)
{
    struct thread *thread = process == getpid() ? cogo_thread_with_id(id) : NULL;
    if (!thread)
        return REAL(tgkill)(process, id, number);
    return (int)libc_result(-pthread_kill(cogo_identity_handle(thread->identity), number));
}

/* ps and top show the name of the process's first kernel thread. */
static void name_process(const char *name)
{
    long file = sys(SYS_openat, AT_FDCWD, "/proc/self/comm", O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return;
    sys(SYS_write, file, name, strnlen(name, THREAD_NAME_SIZE - 1));
    sys(SYS_close, file);
}

static void set_name(struct thread *thread, const char *name)
{
    spin_lock(&thread->task->lock);
    strncpy(thread->task->name, name, THREAD_NAME_SIZE - 1);
    spin_unlock(&thread->task->lock);
    if (thread->is_adopted)
        name_process(name);
}

static void get_name(struct thread *thread, char *name)
{
    spin_lock(&thread->task->lock);
    memcpy(name, thread->task->name, THREAD_NAME_SIZE);
    spin_unlock(&thread->task->lock);
}

HOOK int pthread_setname_np(pthread_t handle, const char *name)
{
    struct thread *thread = thread_of(handle);
    if (!thread)
        return REAL(pthread_setname_np)(cogo_thread_for_name(handle), name);
    if (strlen(name) >= THREAD_NAME_SIZE)
        return ERANGE;
    set_name(thread, name);
    return 0;
}

HOOK int pthread_getname_np(pthread_t handle, char *name, size_t size)
{
    struct thread *thread = thread_of(handle);
    if (!thread)
        return REAL(pthread_getname_np)(cogo_thread_for_name(handle), name, size);
    if (size < THREAD_NAME_SIZE)
        return ERANGE;
    get_name(thread, name);
    return 0;
}

HOOK int prctl(int option, ...)
{
    unsigned long given[4];
    va_list rest;
    va_start(rest, option);
    for (size_t i = 0; i < ARRAY_LENGTH(given); i++)
        given[i] = va_arg(rest, unsigned long);
    va_end(rest);
    struct thread *thread = current_thread();
    if (thread && given[0] && (option == PR_SET_NAME || option == PR_GET_NAME)) {
        if (option == PR_SET_NAME)
            set_name(thread, (const char *)given[0]);
        else
            get_name(thread, (char *)given[0]);
        return 0;
    }
    if (option == PR_SET_PDEATHSIG || option == PR_SET_KEEPCAPS || option == PR_SET_SECCOMP ||
        option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECUREBITS || option == PR_CAPBSET_DROP)
        cogo_thread_settle(thread);
    return REAL(prctl)(option, given[0], given[1], given[2], given[3]);
}

/* A task takes its stack when it first runs. */
static char *await_stack(const struct thread *thread)
{
    while (!thread->stack)
        sched_yield();
    return thread->stack;
}

HOOK int pthread_getattr_np(pthread_t handle, pthread_attr_t *attributes)
{
    struct thread *thread = thread_of(handle);
    if (!thread)
        return cogo_describe_thread(handle, attributes);
    int error = REAL(pthread_getattr_np)(cogo_thread_kernel_handle(thread), attributes);
    if (error)
        return error;
    char *bottom = await_stack(thread);
    pthread_attr_setstack(attributes, bottom, thread->stack_size);
    pthread_attr_setguardsize(attributes, thread->guard_size);
    bool detached = load_relaxed(&thread->state) & THREAD_RELEASED;
    return pthread_attr_setdetachstate(attributes, detached ? PTHREAD_CREATE_DETACHED
                                                            : PTHREAD_CREATE_JOINABLE);
}
