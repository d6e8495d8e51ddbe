#include "sched/local_executor.h"
#include "sched/worker.h"

#include "base/futex.h"
#include "base/memory.h"
#include "base/thread.h"
#include "sched/operations.h"
#include "sched/run_queue.h"
#include "sched/task_identity.h"
#include "sched/wait.h"

enum order { NO_ORDER, RUN_TASK, GIVE_UP };

struct own_thread {
    struct attachment attachment;
    struct local_executor *local;
    pthread_t thread;
    co_task *task;
    _Atomic uint32_t order; /* a futex */
};

static enum order await_order(struct own_thread *own)
{
    uint32_t order;
    /* Acquire: pairs with give_order. */
    while ((order = atomic_load_explicit(&own->order, memory_order_acquire)) == NO_ORDER)
        futex_wait(&own->order, NO_ORDER, NEVER);
    return order;
}

static void give_order(struct own_thread *own, enum order order)
{
    happens_before(own);
    atomic_store_explicit(&own->order, order, memory_order_release);
    futex_wake(&own->order, 1);
}

/* It has inherited the core of a worker that is bound, and a mask that blocks everything. */
static void become_like_the_programs_threads(void)
{
    cogo_thread_name("cogo-task");
    cogo_unbind_thread();
    pthread_sigmask(SIG_SETMASK, &cogo_scheduler.signal_mask, NULL);
}

/* The task joins this thread before it ends, so the runtime cannot stop meanwhile. */
static void *thread_main(void *arg)
{
    struct own_thread *own = arg;
    struct local_executor *local = own->local;
    if (await_order(own) == GIVE_UP) {
        cogo_executor_close(local);
        return NULL;
    }
    happens_after(own);
    become_like_the_programs_threads();
    cogo_executor_enter(local);
    co_task *task = own->task;
    local->executor.thread = pthread_self();
    store_relaxed(&local->executor.thread_id, (int)sys(SYS_gettid));
    local->executor.waits_in_place = true;
    cogo_executor_run(local, task, NULL);

    store_relaxed(&local->executor.thread_id, 0);
    store_relaxed(&task->executor, &cogo_scheduler.workers->executor);
    store_relaxed(&local->executor.sole_task, NULL);
    cogo_executor_identities_close(&local->executor);
    cogo_executor_close(local);
    wait_claim(task, 0);
    cogo_wait_wake(task);
    return NULL;
}

void cogo_own_thread_wait(co_task *self)
{
    struct executor *executor = current_executor();
    struct local_executor *local = container_of(executor, struct local_executor, executor);
    int saved = *executor->errno_location;
    store_relaxed(&executor->current, NULL);
    while (!cogo_executor_take(local))
        cogo_executor_poll(local, NEVER);
    store_relaxed(&executor->current, self);
    /* The count must not wrap, or the task would try to pick a successor. */
    store_relaxed(&executor->switches.left, 0);
    *executor->errno_location = saved;
}

static void join(struct own_thread *own)
{
    pthread_join(own->thread, NULL);
    cogo_free(own);
}

/* The thread's destructors run in the task where that is possible, as they may wait for long. */
static void leave_thread(co_task *self, struct attachment *attachment)
{
    struct executor *executor = current_executor();
    bool at_home = self->identity == &executor->identities.home;
    if (at_home && cogo_identities_are_possible())
        cogo_task_run_destructors(self);
    if (!current_executor()) /* a destructor has forked */
        return;
    cogo_task_detach(self, attachment);
    if (self->resident)
        cogo_resident_remove(self);
    if (at_home)
        cogo_identity_task_ends(executor, self);
    self->pins = 0;
    self->fixed = false;
    executor->waits_in_place = false;
    wait_begin(self, WAIT_POOL, NULL, false);
    cogo_wait_park(self, NEVER);
    join(container_of(attachment, struct own_thread, attachment));
}

static const struct attachment_kind own_thread_kind = {.finish = leave_thread};

int cogo_own_thread_start(struct own_thread **started)
{
    struct own_thread *own = cogo_alloc(sizeof *own);
    if (!own)
        return -ENOMEM;
    *own = (struct own_thread){.attachment.kind = &own_thread_kind};
    switching_disable();
    int error = cogo_executor_reserve(&own->local);
    if (!error && (error = cogo_thread_start(&own->thread, thread_main, own)))
        cogo_executor_close(own->local);
    switching_enable();
    if (error)
        cogo_free(own);
    else
        *started = own;
    return error;
}

void cogo_own_thread_abandon(struct own_thread *thread)
{
    if (!thread)
        return;
    give_order(thread, GIVE_UP);
    switching_disable();
    join(thread);
    switching_enable();
}

void cogo_own_thread_assign(struct own_thread *own, co_task *task)
{
    own->task = task;
    store_relaxed(&own->local->executor.sole_task, task);
    cogo_task_attach(task, &own->attachment);
    identity_share_home(&own->local->executor, task);
}

void cogo_own_thread_launch(struct own_thread *thread, co_task *task)
{
    task->pins = 1;
    task->fixed = true;
    /* Release: pairs with cogo_task_may_be_local, which is to find `sole_task` set. */
    atomic_store_explicit(&task->executor, &thread->local->executor, memory_order_release);
    give_order(thread, RUN_TASK);
}

int cogo_task_take_own_thread(co_task *self)
{
    if (task_attachment(self, &own_thread_kind))
        return 0;
    if (self->pins > self->pinned_in_hook || self->kind != TASK_PRIVATE)
        return -EBUSY;
    struct own_thread *own;
    int error = cogo_own_thread_start(&own);
    if (!error)
        cogo_task_move_to_thread(self, own);
    return error;
}

pthread_t cogo_own_thread_handle(const struct own_thread *thread)
{
    return thread->thread;
}

void cogo_task_move_to_thread(co_task *self, struct own_thread *own)
{
    cogo_own_thread_assign(own, self);
    /* The task claims its own wait, so it is READY and in the new thread's hands. */
    wait_begin(self, WAIT_POOL, NULL, false);
    wait_claim(self, 0);
    give_order(own, RUN_TASK);
    cogo_wait_park(self, NEVER);
    self->pins++;
    self->fixed = true;
}
