#include "sched/spawn.h"

#include "base/memory.h"
#include "sched/executor.h"
#include "sched/local_executor.h"
#include "sched/observer.h"
#include "sched/priority.h"
#include "sched/run_queue.h"
#include "sched/task_identity.h"
#include "sched/wait.h"

#include <string.h>

enum { THREADS_STACK = 8 << 20 };

_Atomic bool cogo_inheritance_in_use;
struct internal_tasks cogo_internal_tasks;

static bool attr_is_valid(const co_attr *attr)
{
    const co_config *config = &cogo_scheduler.config;
    for (size_t i = 0; i < ARRAY_LENGTH(attr->reserved); i++)
        if (attr->reserved[i])
            return false;
    if (attr->stackless && (attr->shared_stack || attr->own_identity))
        return false;
    if (attr->own_signals && (attr->stackless || attr->shared_stack || attr->migrate_in_hooks))
        return false;
    if (attr->own_thread && (attr->shared_stack || attr->stackless || attr->worker || cogo_driver))
        return false;
    return attr->stack_size <= (attr->shared_stack ? config->shared_stack_size : STACK_LARGEST) &&
           attr->worker >= 0 && attr->worker <= regular_workers() &&
           (unsigned)attr->priority <= CO_PRIORITY_URGENT;
}

/* The caller holds the caches. Returns NULL if memory is short. */
ALWAYS_INLINE co_task *create(struct caches *caches, const struct spawn_request *request)
{
    const co_attr *attr = request->attr;
    bool shared = attr && attr->shared_stack;
    bool stackless = attr && attr->stackless;
    unsigned stack_class = attr && attr->stack_size   ? stack_class_for(attr->stack_size)
                           : attr && attr->own_thread ? stack_class_for(THREADS_STACK)
                                                      : cogo_scheduler.stack_class;
    co_task *task = record_take(&caches->records);
    if (unlikely(!task))
        return NULL;
    if (!shared && !stackless && unlikely(!stack_reserve(&caches->stacks, stack_class))) {
        record_release(&caches->records, task);
        return NULL;
    }
    cpu_save_float_modes(&task->float_modes);
    task->kind = shared ? TASK_SHARED : stackless ? TASK_STACKLESS : TASK_PRIVATE;
    task->stack_class = (uint8_t)stack_class;
    task->borrows_guard = false;
    task->resident = false;
    task->fixed = attr && attr->worker;
    task->migrate_in_hooks = attr && attr->migrate_in_hooks;
    task->hooks_off = false;
    task->uses_hooks = false;
    task->wrapped = request->wrapped;
    task->pins = task->fixed;
    task->shields = task->limit_masks = task->rank = task->thread_locks = 0;
    task->limit = NEVER;
    task->hooks = (struct hook_state){0};
    task->fn = request->fn;
    task->value = request->arg;
    task->saved = NULL;
    task->nested = NULL;
    task->spawn_site = request->site;
    store_relaxed(&task->executor, NULL);
    store_relaxed(&task->on_stack, false);
    store_relaxed(&task->cancelled, false);
    store_relaxed(&task->references, request->handle ? 2 : 1);
    task_move(task, TASK_FREE, TASK_NEW);
    count_up(&caches->spawns, 1);
    return task;
}

co_task *cogo_task_create(struct caches *caches, const struct spawn_request *request)
{
    return create(caches, request);
}

static void launch(struct worker *worker, co_task *task, const co_attr *attr)
{
    if (attr && attr->worker) {
        struct executor *target = &cogo_scheduler.workers[attr->worker - 1].executor;
        store_relaxed(&task->executor, target);
        identity_share_home(target, task);
        resident_add(task);
        cogo_inbox_send(target, task);
    } else if (task_is_ranked(task)) {
        cogo_priority_push(worker, task);
    } else if (worker) {
        owner_lock(&worker->executor.queue_lock);
        run_queue_offer(worker, task);
        owner_unlock(&worker->executor.queue_lock);
        idle_notify();
    } else {
        cogo_global_push(task);
    }
}

/* The stopper sets the phase and then waits out the queue locks and the external threads, so a task
 * is either refused or complete by the time that it cancels all of them. */
static bool spawns_are_refused(void)
{
    return load_relaxed(&cogo_scheduler.phase) != PHASE_RUNNING;
}

static int create_on(struct executor *executor, const struct spawn_request *request, co_task **task)
{
    if (executor)
        owner_lock(&executor->queue_lock);
    else
        spin_lock(&cogo_external.lock);
    bool refused = spawns_are_refused();
    *task = refused ? NULL : create(executor ? &executor->caches : &cogo_external.caches, request);
    if (executor)
        owner_unlock(&executor->queue_lock);
    else
        spin_unlock(&cogo_external.lock);
    if (*task)
        return 0;
    return refused ? -ESHUTDOWN : -ENOMEM;
}

/* Sets *copy if the caller has something to pass on. Returns false if memory is short. */
static bool copy_inheritance(struct attachment **copy)
{
    const struct attachment *own = wait_self()->attachments;
    while (own && !own->kind->copy)
        own = own->next;
    return !own || own->kind->copy(own, copy);
}

static int spawn_on(struct executor *executor, const struct spawn_request *request)
{
    const co_attr *attr = request->attr;
    if (attr && !attr_is_valid(attr))
        return -EINVAL;
    char *name = NULL;
    if (attr && attr->name && *attr->name) {
        size_t size = strlen(attr->name) + 1;
        name = cogo_alloc(size);
        if (!name)
            return -ENOMEM;
        cogo_move(name, attr->name, size);
    }
    co_task *task;
    struct attachment *inheritance = NULL;
    bool inherits = unlikely(load_relaxed(&cogo_inheritance_in_use)) && !request->internal;
    bool own_signals = attr && attr->own_signals;
    bool own_identity = own_signals || (attr && attr->own_identity && !attr->own_thread);
    struct own_thread *thread = NULL;
    struct own_signals *signals = own_signals ? cogo_scheduler.signals->create() : NULL;
    struct attachment *lifetime = own_identity ? cogo_identity_lifetime_new() : NULL;
    int error = (own_identity && !lifetime) || (own_signals && !signals) ||
                        (inherits && !copy_inheritance(&inheritance))
                    ? -ENOMEM
                    : 0;
    if (!error && attr && attr->own_thread)
        error = cogo_own_thread_start(&thread);
    if (!error)
        error = create_on(executor, request, &task);
    if (error) {
        cogo_free(signals);
        cogo_own_thread_abandon(thread);
        cogo_free(lifetime);
        cogo_free(inheritance);
        cogo_free(name);
        return error;
    }
    if (name) {
        spin_lock(&task->lock);
        task->name = name;
        spin_unlock(&task->lock);
    }
    if (inherits || (attr && attr->priority))
        cogo_priority_assign(task, attr ? attr->priority : CO_PRIORITY_INHERIT);
    ordering_begin(task);
    if (request->handle)
        *request->handle = task;
    if (request->adopt)
        request->adopt(task, request->adopter);
    if (lifetime)
        cogo_task_give_identity(task, lifetime);
    if (signals)
        cogo_scheduler.signals->grant(task, signals);
    OBSERVE(spawned, task);
    if (thread)
        cogo_own_thread_assign(thread, task);
    /* Last, so that the values end while the task still has its own thread and identity. */
    if (inheritance)
        inheritance->kind->grant(task, inheritance);
    if (thread)
        cogo_own_thread_launch(thread, task);
    else
        launch(worker_of(executor), task, attr);
    return 0;
}

static int spawn_from_outside(const struct spawn_request *request)
{
    for (;;) {
        /* Only a glance, so that a stream of refused spawns cannot keep the stopper waiting. */
        if (load_relaxed(&cogo_scheduler.phase) >= PHASE_STOPPING)
            return -ESHUTDOWN;
        enum runtime_phase phase = external_enter();
        int error = phase == PHASE_RUNNING ? spawn_on(NULL, request) : -ESHUTDOWN;
        external_leave();
        if (phase != PHASE_STOPPED ||
            (request->internal && load_relaxed(&cogo_internal_tasks.runtime_was_stopped)))
            return error;
        error = co_start(NULL);
        if (error && error != -EALREADY)
            return error;
    }
}

int cogo_spawn(const struct spawn_request *request)
{
    if (!request->fn)
        return -EINVAL;
    check_object_wait(request->arg, "the argument of a spawn");
    struct executor *executor = current_executor();
    return executor_caches_records(executor) ? spawn_on(executor, request)
                                             : spawn_from_outside(request);
}

static NOINLINE int spawn_in_general(co_task **task, const co_attr *attr, co_fn fn, void *arg,
                                     const void *site)
{
    return cogo_spawn(
        &(struct spawn_request){.handle = task, .attr = attr, .fn = fn, .arg = arg, .site = site});
}

/* The usual case, with no attributes, in a single section of the queue lock. */
ALWAYS_INLINE int spawn_plain(co_task **handle, co_fn fn, void *arg, const void *site)
{
    struct executor *executor = current_executor();
    if (unlikely(!executor || !fn || may_be_in_shared_stack(arg) || observer_present() ||
                 load_relaxed(&cogo_inheritance_in_use)) ||
        sanitizer_active())
        return spawn_in_general(handle, NULL, fn, arg, site);
    owner_lock(&executor->queue_lock);
    struct spawn_request request = {.handle = handle, .fn = fn, .arg = arg, .site = site};
    co_task *task = spawns_are_refused() ? NULL : create(&executor->caches, &request);
    if (unlikely(!task)) {
        owner_unlock(&executor->queue_lock);
        return spawn_in_general(handle, NULL, fn, arg, site);
    }
    if (handle)
        *handle = task;
    run_queue_offer(worker_of(executor), task);
    owner_unlock(&executor->queue_lock);
    idle_notify();
    return 0;
}

int co_spawn(co_task **task, const co_attr *attr, co_fn fn, void *arg)
{
    const void *site = __builtin_return_address(0);
    return attr ? spawn_in_general(task, attr, fn, arg, site) : spawn_plain(task, fn, arg, site);
}

int co_go(co_fn fn, void *arg)
{
    return spawn_plain(NULL, fn, arg, __builtin_return_address(0));
}
