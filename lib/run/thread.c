/* A thread's life: creating, ending, joining and detaching. */
#include "run/thread.h"

#include "arch/jump.h"
#include "base/memory.h"
#include "hooks/interruption.h"
#include "hooks/pthread/exit.h"
#include "hooks/pthread/lot.h"
#include "identity/glibc.h"
#include "offload/inheritance.h"
#include "offload/offload.h"
#include "sched/spawn.h"
#include "signals/pending_signals.h"

#include <cogo/hooks.h>

#include <stdlib.h>
#include <string.h>
#include <threads.h>
#include <unistd.h>

/* The id of a processor-time clock has room for 28 bits. */
enum { THREAD_IDS = (1 << 27) - FIRST_OWNER_ID, BASE_STACK = 64 << 10 };

static struct threads {
    pid_t process;
    _Atomic int alive; /* with the kernel threads that pthread_create has started */
    _Atomic unsigned made;
    struct thread_lock lock; /* taken with signals blocked, as a handler may call tgkill */
    struct thread *first;
} threads;

bool cogo_threads_are_tasks(void)
{
    return threads.process == sys(SYS_getpid);
}

void cogo_threads_begin(void)
{
    threads = (struct threads){.process = (pid_t)sys(SYS_getpid), .alive = 1};
}

struct thread *cogo_thread_with_id(int id)
{
    struct thread *thread = current_thread();
    if (thread && thread->id == id)
        return thread;
    if ((id < FIRST_OWNER_ID && id != threads.process) || !cogo_threads_are_tasks())
        return NULL;
    uint64_t mask = masked_lock(&threads.lock);
    for (thread = threads.first; thread && thread->id != id;)
        thread = thread->next;
    masked_unlock(&threads.lock, mask);
    return thread;
}

static void count_out(void *unused)
{
    (void)unused;
    /* Acq_rel: the handlers of exit see what every thread has done. */
    if (atomic_fetch_sub_explicit(&threads.alive, 1, memory_order_acq_rel) == 1)
        exit(EXIT_SUCCESS);
}

static void mark(struct thread *thread, int state)
{
    /* Acq_rel: whoever comes second frees what the first has used. */
    int both = THREAD_RELEASED | THREAD_ENDED;
    if (((atomic_fetch_or_explicit(&thread->state, state, memory_order_acq_rel) | state) & both) !=
            both ||
        thread->is_adopted)
        return;
    thread->identity->keeper = NULL;
    switching_disable();
    cogo_pending_signals_drop(thread->identity);
    cogo_identity_recycle(thread->identity);
    co_detach(thread->task);
    cogo_free(thread);
    switching_enable();
}

void cogo_thread_release(struct thread *thread)
{
    mark(thread, THREAD_RELEASED);
}

/* It is the task's oldest attachment, so the task has let go of its identity and its locks. */
static void announce_end(co_task *self, struct attachment *attachment)
{
    struct thread *thread = container_of(attachment, struct thread, attachment);
    cogo_task_detach(self, attachment);
    task_set_nested_stack(self, NULL);
    uint64_t mask = masked_lock(&threads.lock);
    *(thread->previous ? &thread->previous->next : &threads.first) = thread->next;
    if (thread->next)
        thread->next->previous = thread->previous;
    masked_unlock(&threads.lock, mask);
    sem_post(&thread->ended);
    mark(thread, THREAD_ENDED);
}

static const struct attachment_kind thread_kind = {.finish = announce_end};

/* In a child of fork, the record is not the one with which the function began. */
static NORETURN void end_thread(void *result)
{
    struct own_signals *own = current_own_signals();
    if (own) {
        atomic_fetch_or(&own->cancellation, CANCEL_DISABLED);
        cogo_task_run_destructors(own->task);
    } else {
        cogo_identity_run_destructors();
    }
    struct thread *thread = current_thread();
    if (!thread)
        exit(EXIT_SUCCESS);
    thread->result = result;
    count_out(NULL);
    cogo_thread_stay(thread);
    /* A joiner may free a stack that the program has given. */
    if (thread->foreign_context && !thread->is_adopted)
        cogo_jump(&thread->foreign_context, thread->foreign.resumer, 0);
    cogo_task_exit(NULL);
}

static NORETURN void run_function(void *arg)
{
    struct thread *thread = arg;
    char *bottom;
    size_t size;
    if (!thread->foreign_context && !co_stack_bounds((void **)&bottom, &size))
        thread->stack = bottom + size - thread->stack_size;
    cogo_thread_move(thread);
    cogo_test_cancellation(thread->task, false);
    int (*start_c11)(void *) = (int (*)(void *))(void (*)(void))thread->start;
    end_thread(thread->returns_int ? (void *)(intptr_t)start_c11(thread->argument)
                                   : thread->start(thread->argument));
}

static void *thread_main(void *arg)
{
    struct thread *thread = arg;
    if (!thread->foreign_context)
        run_function(thread);
    task_set_nested_stack(thread->task, &thread->foreign);
    cogo_jump(&thread->foreign.resumer, thread->foreign_context, 0);
    task_set_nested_stack(thread->task, NULL);
    return NULL;
}

static void on_turn(void *thread, bool begins)
{
    cogo_cpu_clock_turn(&((struct thread *)thread)->clock, begins);
}

static void on_move(void *thread)
{
    cogo_thread_move(thread);
}

static const struct thread_operations operations = {on_turn, on_move, end_thread};

struct thread *cogo_thread_new(void)
{
    struct thread *thread = cogo_alloc_aligned(sizeof *thread);
    if (thread)
        sem_init(&thread->ended, 0, 0);
    return thread;
}

void cogo_thread_use_stack(struct thread *thread, char *bottom, size_t size)
{
    thread->stack = bottom;
    thread->stack_size = size;
    thread->foreign_slab = (struct slab){.base = bottom, .stride = size, .count = 1};
    thread->foreign.stack = (stack_id)&thread->foreign_slab;
}

struct launching {
    struct thread *thread;
    const struct thread_launch *how;
    struct own_signals *signals;
    struct attachment *lifetime;
};

static void equip(co_task *task, void *arg)
{
    const struct launching *it = arg;
    struct thread *thread = it->thread;
    thread->task = task;
    thread->attachment.kind = &thread_kind;
    cogo_task_attach(task, &thread->attachment);
    thread->identity->keeper = thread;
    cogo_task_give_this_identity(task, it->lifetime, thread->identity);
    hooks_of(task)->interrupt_mode = CO_INTERRUPT_FAIL;
    cogo_cleanups_set(task, it->how->cleanups);
    strncpy(task->name, it->how->name, THREAD_NAME_SIZE - 1);

    uint64_t mask = masked_lock(&threads.lock);
    thread->next = threads.first;
    if (threads.first)
        threads.first->previous = thread;
    threads.first = thread;
    masked_unlock(&threads.lock, mask);

    struct own_signals *signals = it->signals;
    store_relaxed(&signals->mask, blockable(it->how->mask));
    store_relaxed(&signals->cancellation, it->how->cancellation);
    signals->alternate_stack = it->how->alternate_stack;
    signals->is_main = thread->is_adopted;
    signals->operations = &operations;
    signals->thread = thread;
    cogo_own_signals_grant(task, signals);
}

int cogo_thread_launch(struct thread *thread, const struct thread_launch *launch)
{
    /* The task's name is overwritten in place, so it is given the longest. */
    co_attr attr = {.name = "123456789012345",
                    .stack_size = thread->foreign_context ? BASE_STACK : thread->stack_size};
    struct launching it = {thread, launch, cogo_own_signals_new(), cogo_identity_lifetime_new()};
    co_task *handle;
    int error = !it.signals || !it.lifetime
                    ? -ENOMEM
                    : cogo_spawn(&(struct spawn_request){.handle = &handle,
                                                         .attr = &attr,
                                                         .fn = thread_main,
                                                         .arg = thread,
                                                         .site = (const void *)thread->start,
                                                         .adopt = equip,
                                                         .adopter = &it});
    if (error) {
        cogo_free(it.signals);
        cogo_free(it.lifetime);
    }
    return error;
}

struct start {
    void *(*function)(void *argument);
    void *argument;
    bool returns_int;
};

static void *kernel_thread_main(void *arg)
{
    struct start start = *(struct start *)arg;
    cogo_free(arg);
    void *result;
    pthread_cleanup_push(count_out, NULL);
    int (*start_c11)(void *) = (int (*)(void *))(void (*)(void))start.function;
    result = start.returns_int ? (void *)(intptr_t)start_c11(start.argument)
                               : start.function(start.argument);
    pthread_cleanup_pop(cogo_threads_are_tasks());
    return result;
}

static int start_kernel_thread(pthread_t *handle, const pthread_attr_t *attributes,
                               struct start start)
{
    struct start *copy = cogo_alloc(sizeof *copy);
    if (!copy)
        return EAGAIN;
    *copy = start;
    int error =
        WITH_INHERITANCE(REAL(pthread_create)(handle, attributes, kernel_thread_main, copy));
    if (error)
        cogo_free(copy);
    return error;
}

/* What the workers cannot give, whether it is asked for or would be inherited. */
static bool needs_kernel_thread(const pthread_attr_t *attributes)
{
    int inherits, policy;
    size_t size;
    cpu_set_t cores;
    pthread_attr_getinheritsched(attributes, &inherits);
    pthread_attr_getschedpolicy(attributes, &policy);
    pthread_attr_getstacksize(attributes, &size);
    if ((inherits == PTHREAD_EXPLICIT_SCHED && policy != SCHED_OTHER) || size > STACK_LARGEST ||
        pthread_attr_getaffinity_np(attributes, sizeof cores, &cores) ||
        CPU_COUNT(&cores) != CPU_SETSIZE)
        return true;
    if (on_executor() && !on_local_executor())
        return false;
    CPU_ZERO(&cores);
    return (inherits == PTHREAD_INHERIT_SCHED && sys(SYS_sched_getscheduler, 0) != SCHED_OTHER) ||
           (sys(SYS_sched_getaffinity, 0, sizeof cores, &cores) > 0 &&
            !CPU_EQUAL(&cores, &cogo_scheduler.cores));
}

static void read_attributes(struct thread *thread, const pthread_attr_t *attributes)
{
    void *bottom;
    size_t size;
    int detached;
    pthread_attr_getdetachstate(attributes, &detached);
    if (detached == PTHREAD_CREATE_DETACHED)
        store_relaxed(&thread->state, THREAD_CLAIMED | THREAD_RELEASED);
    pthread_attr_getstack(attributes, &bottom, &size);
    uintptr_t top = (uintptr_t)bottom + size; /* 0 unless a stack has been given */
    pthread_attr_getstacksize(attributes, &thread->stack_size);
    if (top) {
        cogo_thread_use_stack(thread, (char *)top - thread->stack_size, thread->stack_size);
        thread->foreign_context = cogo_jump_prepare((void *)(top & -16UL), run_function, thread);
    } else {
        pthread_attr_getguardsize(attributes, &thread->guard_size);
    }
}

static int start_task(pthread_t *handle, const pthread_attr_t *attributes, struct start start)
{
    struct thread *thread = cogo_thread_new();
    struct identity *identity = thread ? cogo_identity_take(true) : NULL;
    if (!identity) {
        cogo_free(thread);
        return EAGAIN;
    }
    thread->identity = identity;
    thread->id = FIRST_OWNER_ID + (int)(atomic_fetch_add(&threads.made, 1) % THREAD_IDS);
    thread->start = start.function;
    thread->argument = start.argument;
    thread->returns_int = start.returns_int;
    read_attributes(thread, attributes);

    char name[THREAD_NAME_SIZE] = "";
    pthread_getname_np(pthread_self(), name, sizeof name);
    sigset_t given;
    struct thread_launch launch = {name, .mask = pthread_attr_getsigmask_np(attributes, &given)
                                                     ? kernel_mask(SIG_BLOCK, 0)
                                                     : kernel_set(&given)};
    *handle = cogo_identity_handle(identity);
    if (!cogo_thread_launch(thread, &launch))
        return 0;
    cogo_identity_recycle(identity);
    cogo_free(thread);
    return EAGAIN;
}

static int create(pthread_t *handle, const pthread_attr_t *attributes, struct start start)
{
    pthread_attr_t defaults;
    if (!attributes && pthread_getattr_default_np(&defaults))
        return EAGAIN;
    const pthread_attr_t *chosen = attributes ? attributes : &defaults;
    int saved = errno;
    switching_disable();
    atomic_fetch_add_explicit(&threads.alive, 1, memory_order_relaxed);
    int error = needs_kernel_thread(chosen) ? start_kernel_thread(handle, chosen, start)
                                            : start_task(handle, chosen, start);
    if (error)
        atomic_fetch_sub_explicit(&threads.alive, 1, memory_order_relaxed);
    switching_enable();
    errno = saved;
    if (!attributes)
        pthread_attr_destroy(&defaults);
    return error;
}

HOOK int pthread_create(pthread_t *handle, const pthread_attr_t *attributes,
                        void *(*function)(void *), void *argument)
{
    if (!cogo_threads_are_tasks())
        return WITH_INHERITANCE(REAL(pthread_create)(handle, attributes, function, argument));
    return create(handle, attributes, (struct start){function, argument, false});
}

HOOK int thrd_create(thrd_t *handle, thrd_start_t function, void *argument)
{
    if (!cogo_threads_are_tasks())
        return WITH_INHERITANCE(REAL(thrd_create)(handle, function, argument));
    struct start start = {(void *(*)(void *))(void (*)(void))function, argument, true};
    return create(handle, NULL, start) ? thrd_error : thrd_success;
}

/* The linker sends the runtime's own calls here. */
int __wrap_pthread_create(pthread_t *handle, const pthread_attr_t *attributes,
                          void *(*function)(void *), void *argument);

__attribute__((used)) int __wrap_pthread_create(pthread_t *handle, const pthread_attr_t *attributes,
                                                void *(*function)(void *), void *argument)
{
    return REAL(pthread_create)(handle, attributes, function, argument);
}
