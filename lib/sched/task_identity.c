#include "sched/task_identity.h"
#include "sched/worker.h"

#include "base/memory.h"
#include "sched/executor.h"
#include "sched/observer.h"
#include "sched/operations.h"

#include <locale.h>

enum { CACHED_IDENTITIES = 8 };

/* Fixed while the runtime runs. */
static _Atomic bool identities_are_wanted, identities_are_automatic;
static uint64_t made_before_start;
static _Atomic uint64_t fallbacks;

/* Present when the program uses C++. */
extern struct exception_state *__cxa_get_globals(void) __attribute__((weak)); // NOLINT

void cogo_task_identities_start(bool wanted)
{
    store_relaxed(&identities_are_wanted, wanted);
    store_relaxed(&identities_are_automatic, wanted && cogo_identities_are_possible());
    made_before_start = cogo_identity_counts().made;
    store_relaxed(&fallbacks, 0);
}

bool cogo_identities_are_automatic(void)
{
    return load_relaxed(&identities_are_automatic);
}

UNSANITIZED bool cogo_tasks_have_own_masks(void)
{
    return load_relaxed(&identities_are_wanted) && current_executor() &&
           current_executor()->kind->keeps_signal_masks;
}

struct task_identity_counts cogo_task_identity_counts(void)
{
    struct identity_counts counts = cogo_identity_counts();
    return (struct task_identity_counts){counts.live, counts.made - made_before_start,
                                         load_relaxed(&fallbacks)};
}

/* Where current_executor looks in an identity. The offset is the same in all of them. */
static NOINLINE _Atomic(struct executor *) *worker_slot(const struct identity *identity)
{
    ptrdiff_t offset = (char *)&cogo_thread_executor - thread_pointer_get();
    return (_Atomic(struct executor *) *)(identity->thread_pointer + offset);
}

struct executor *cogo_identity_executor(const struct identity *identity)
{
    struct executor *executor =
        identity->thread_pointer ? load_relaxed(worker_slot(identity)) : NULL;
    if (executor && load_relaxed(&executor->thread_id))
        return executor;
    return phase_has_workers(load_relaxed(&cogo_scheduler.phase))
               ? &cogo_scheduler.workers->executor
               : NULL;
}

pthread_t cogo_first_worker_thread(void)
{
    return cogo_scheduler.workers->executor.thread;
}

pthread_t cogo_identity_thread(const struct identity *identity)
{
    struct executor *executor = cogo_identity_executor(identity);
    return executor ? executor->thread : pthread_self();
}

static THREAD_LOCAL struct exception_state without_cxx;

/* What a new thread's start does for it. Not inlined, as the thread pointer has just changed. */
static NOINLINE void use_for_first_time(struct executor *executor, struct identity *identity)
{
    uselocale(LC_GLOBAL_LOCALE);
    identity->exceptions = __cxa_get_globals ? __cxa_get_globals() : &without_cxx;
    executor->exceptions = identity->exceptions;
}

static void use(struct executor *executor, struct identity *identity)
{
    if (identity == executor->identities.in_use)
        return;
    /* First, so that a signal handler finds the worker in either identity. */
    store_relaxed(worker_slot(identity), executor);
    identity->home = executor->identities.home.thread_pointer;
    identity_switch(identity->thread_pointer);
    executor->identities.in_use = identity;
    executor->errno_location = identity->errno_location;
    executor->exceptions = identity->exceptions;
    if (unlikely(!identity->exceptions))
        use_for_first_time(executor, identity);
}

/* malloc may reach a hook, which must find no task here. */
static COLD struct identity *take_free_identity(struct executor *executor)
{
    use(executor, &executor->identities.home);
    co_task *running = running_task(executor);
    store_relaxed(&executor->current, NULL);
    struct identity *identity = cogo_identity_take(false);
    store_relaxed(&executor->current, running);
    executor->identities.free = identity;
    executor->identities.free_count = identity != NULL;
    return identity;
}

/* None of those that go is in use. */
static COLD void spill(struct executor *executor, int keep)
{
    struct identity **link = &executor->identities.free;
    for (int i = 0; i < keep; i++)
        link = &(*link)->next;
    struct identity *list = *link;
    *link = NULL;
    executor->identities.free_count = keep;
    for (struct identity *each = list; each; each = each->next)
        store_relaxed(worker_slot(each), NULL);
    cogo_identities_give(list);
}

/* A task that was to have an identity of its own, and has none, stays where it first runs. */
static struct identity none_to_be_had;

static COLD void pin_for_life(struct executor *executor, co_task *task)
{
    task->pins += !task->fixed;
    task->fixed = true;
    task->identity = &executor->identities.home;
}

void cogo_identity_change(struct executor *executor, co_task *task)
{
    struct executor_identities *identities = &executor->identities;
    if (task && unlikely(task->identity == &none_to_be_had))
        pin_for_life(executor, task);
    struct identity *wanted = identities->held = task ? task->identity : &identities->home;
    if (!wanted)
        wanted = identities->free;
    if (unlikely(!wanted) && cogo_identities_are_automatic())
        wanted = take_free_identity(executor);
    use(executor, wanted ? wanted : &identities->home);
    if (unlikely(identities->free_count > CACHED_IDENTITIES))
        spill(executor, CACHED_IDENTITIES / 2);
}

void cogo_identity_hold_home(struct executor *executor, co_task *self)
{
    executor->identities.held = self->identity = &executor->identities.home;
    self->pins++;
    if (load_relaxed(&identities_are_wanted))
        atomic_fetch_add_explicit(&fallbacks, 1, memory_order_relaxed);
}

void cogo_identity_task_ends(struct executor *executor, co_task *self)
{
    self->hook_depth = 0;
    self->pinned_in_hook = false;
    self->identity_holds = 1;
    if (!self->identity->is_home) {
        for (task_release_identity(self); self->identity; task_release_identity(self))
            cogo_scheduler.signals->drop_pending(self->identity);
        return;
    }
    self->identity = NULL;
    self->identity_holds = 0;
    executor->identities.held = &executor->identities.home;
}

/* libc++ frees its record of exceptions in a key's destructor. A switch need not save that record
 * any more, as no other task will use this identity. */
void cogo_task_run_destructors(co_task *self)
{
    current_executor()->exceptions = self->identity->exceptions = &without_cxx;
    cogo_identity_run_destructors();
}

/* The rest of the task's end, such as older attachments' destructors, runs on another identity. */
static void end_lifetime(co_task *self, struct attachment *attachment)
{
    cogo_task_run_destructors(self);
    cogo_task_detach(self, attachment);
    struct executor *executor = current_executor();
    if (!executor) /* a destructor has forked */
        return;
    struct identity *identity = self->identity;
    uint16_t other_holds = self->identity_holds - 1;
    self->identity = NULL;
    self->identity_holds = 0;
    if (self->fixed)
        identity_share_home(executor, self);
    cogo_identity_change(executor, self);
    if (other_holds) {
        task_hold_identity(self);
        self->identity_holds = other_holds;
    }
    switching_disable();
    cogo_free(attachment);
    cogo_scheduler.signals->drop_pending(identity);
    cogo_identity_recycle(identity);
    switching_enable();
}

static const struct attachment_kind lifetime_kind = {.finish = end_lifetime};

struct attachment *cogo_identity_lifetime_new(void)
{
    struct attachment *attachment = cogo_alloc(sizeof *attachment);
    if (attachment)
        *attachment = (struct attachment){.kind = &lifetime_kind};
    return attachment;
}

void cogo_task_give_identity(co_task *task, struct attachment *record)
{
    int saved = errno;
    switching_disable();
    task->identity =
        cogo_identities_are_possible() && !cogo_driver ? cogo_identity_take(true) : NULL;
    switching_enable();
    errno = saved;
    task->identity_holds = 1;
    if (task->identity) {
        cogo_task_attach(task, record);
        return;
    }
    task->identity = &none_to_be_had;
    atomic_fetch_add_explicit(&fallbacks, 1, memory_order_relaxed);
    cogo_free(record);
}

void cogo_task_give_this_identity(co_task *task, struct attachment *record,
                                  struct identity *identity)
{
    task->identity = identity;
    task->identity_holds = 1;
    cogo_task_attach(task, record);
}

bool cogo_task_owns_identity(const co_task *self)
{
    return self->identity && task_attachment(self, &lifetime_kind);
}

bool cogo_task_adopt_identity(co_task *self)
{
    /* The home identity of a task's own thread ends with the task in any case. */
    if (cogo_task_owns_identity(self) ||
        (task_has_own_identity(self) && self->identity && self->identity->is_home))
        return true;
    struct attachment *record = task_has_own_identity(self) ? cogo_identity_lifetime_new() : NULL;
    if (!record)
        return false;
    task_hold_identity(self);
    cogo_task_attach(self, record);
    return true;
}

void cogo_executor_identities_open(struct executor *executor)
{
    struct executor_identities *identities = &executor->identities;
    *identities = (struct executor_identities){
        .held = &identities->home,
        .in_use = &identities->home,
        .thread_known_in = UINT64_MAX,
        .home = {.thread_pointer = thread_pointer_get(),
                 .errno_location = executor->errno_location,
                 .exceptions = executor->exceptions,
                 .is_home = true},
    };
}

void cogo_executor_identities_close(struct executor *executor)
{
    cogo_identity_change(executor, NULL);
    spill(executor, 0);
}
