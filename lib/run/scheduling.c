/* What only a kernel thread can have: a policy, a priority, cores, a namespace.
 *
 * A thread for which the program asks any of those is given a kernel thread of its own. The call
 * acts on that at once, and the task moves there as soon as it is between two hooks. */
#include "run/thread.h"

#include "sched/local_executor.h"

#include <sys/resource.h>
#include <unistd.h>

void cogo_thread_move(struct thread *thread)
{
    thread_lock(&thread->lock);
    struct own_thread *own = thread->has_moved ? NULL : thread->own_thread;
    bool moves = own && !task_is_pinned(thread->task);
    thread->has_moved |= moves;
    if (moves)
        task_undivert(thread->task, DIVERT_MOVE);
    thread_unlock(&thread->lock);
    if (moves)
        cogo_task_move_to_thread(thread->task, own);
}

void cogo_thread_stay(struct thread *thread)
{
    thread_lock(&thread->lock);
    struct own_thread *unused = thread->has_moved ? NULL : thread->own_thread;
    thread->own_thread = NULL;
    thread->is_ending = true;
    thread_unlock(&thread->lock);
    cogo_own_thread_abandon(unused);
}

int cogo_thread_settle(struct thread *thread)
{
    if (!thread)
        return 0;
    thread_lock(&thread->lock);
    int error = thread->is_ending ? -ESRCH : 0;
    if (!error && !thread->own_thread && !(error = cogo_own_thread_start(&thread->own_thread)))
        task_divert(thread->task, DIVERT_MOVE);
    thread_unlock(&thread->lock);
    if (thread == current_thread() && hooked_task())
        cogo_thread_move(thread);
    return -error;
}

pthread_t cogo_thread_kernel_handle(struct thread *thread)
{
    thread_lock(&thread->lock);
    pthread_t handle = thread->own_thread ? cogo_own_thread_handle(thread->own_thread)
                                          : cogo_first_worker_thread();
    thread_unlock(&thread->lock);
    return handle;
}

static pthread_t for_reading(pthread_t handle)
{
    struct thread *thread = thread_of(handle);
    const struct identity *identity = cogo_identity_of(handle);
    return thread     ? cogo_thread_kernel_handle(thread)
           : identity ? cogo_identity_thread(identity)
                      : handle;
}

static bool has_kernel_thread(struct thread *thread)
{
    return !pthread_equal(cogo_thread_kernel_handle(thread), cogo_first_worker_thread());
}

static bool is_default_policy(struct thread *thread, int policy, const struct sched_param *given)
{
    return thread && !has_kernel_thread(thread) && policy == SCHED_OTHER && given &&
           !given->sched_priority && sys(SYS_sched_getscheduler, sys(SYS_getpid)) == SCHED_OTHER;
}

HOOK int pthread_getaffinity_np(pthread_t handle, size_t size, cpu_set_t *cores)
{
    return REAL(pthread_getaffinity_np)(for_reading(handle), size, cores);
}

HOOK int pthread_setaffinity_np(pthread_t handle, size_t size, const cpu_set_t *cores)
{
    int error = cogo_thread_settle(thread_of(handle));
    return error ? error : REAL(pthread_setaffinity_np)(for_reading(handle), size, cores);
}

HOOK int pthread_getschedparam(pthread_t handle, int *policy, struct sched_param *parameters)
{
    return REAL(pthread_getschedparam)(for_reading(handle), policy, parameters);
}

HOOK int pthread_setschedparam(pthread_t handle, int policy, const struct sched_param *parameters)
{
    if (is_default_policy(thread_of(handle), policy, parameters))
        return 0;
    int error = cogo_thread_settle(thread_of(handle));
    return error ? error : REAL(pthread_setschedparam)(for_reading(handle), policy, parameters);
}

HOOK int pthread_setschedprio(pthread_t handle, int priority)
{
    int error = cogo_thread_settle(thread_of(handle));
    return error ? error : REAL(pthread_setschedprio)(for_reading(handle), priority);
}

/* The kernel's id for what the program means by `id`, where 0 is the caller. */
static pid_t kernel_id(pid_t id, bool changes)
{
    struct thread *thread = id ? cogo_thread_with_id(id) : current_thread();
    clockid_t clock;
    if (!thread || (changes && cogo_thread_settle(thread)) ||
        REAL(pthread_getcpuclockid)(cogo_thread_kernel_handle(thread), &clock))
        return id;
    return ~(clock >> 3);
}

HOOK int sched_getaffinity(pid_t id, size_t size, cpu_set_t *cores)
{
    return REAL(sched_getaffinity)(id ? kernel_id(id, false) : 0, size, cores);
}

HOOK int sched_setaffinity(pid_t id, size_t size, const cpu_set_t *cores)
{
    return REAL(sched_setaffinity)(kernel_id(id, true), size, cores);
}

HOOK int sched_getscheduler(pid_t id)
{
    return REAL(sched_getscheduler)(kernel_id(id, false));
}

HOOK int sched_setscheduler(pid_t id, int policy, const struct sched_param *parameters)
{
    return REAL(sched_setscheduler)(kernel_id(id, true), policy, parameters);
}

HOOK int sched_getparam(pid_t id, struct sched_param *parameters)
{
    return REAL(sched_getparam)(kernel_id(id, false), parameters);
}

HOOK int sched_setparam(pid_t id, const struct sched_param *parameters)
{
    return REAL(sched_setparam)(kernel_id(id, true), parameters);
}

HOOK int getpriority(__priority_which_t kind, id_t id)
{
    return REAL(getpriority)(kind, kind == PRIO_PROCESS ? (id_t)kernel_id((pid_t)id, false) : id);
}

HOOK int setpriority(__priority_which_t kind, id_t id, int priority)
{
    return REAL(setpriority)(kind, kind == PRIO_PROCESS ? (id_t)kernel_id((pid_t)id, true) : id,
                             priority);
}

HOOK int nice(int change)
{
    if (change)
        cogo_thread_settle(current_thread());
    return REAL(nice)(change);
}

HOOK int unshare(int flags)
{
    cogo_thread_settle(current_thread());
    return REAL(unshare)(flags);
}

HOOK int setns(int fd, int kind)
{
    cogo_thread_settle(current_thread());
    return REAL(setns)(fd, kind);
}
