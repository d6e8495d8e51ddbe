#include "sched/local_executor.h"

#include "base/fiber.h"
#include "base/futex.h"
#include "sched/executor.h"
#include "sched/observer.h"
#include "sched/run_queue.h"
#include "sched/switch.h"
#include "sched/task_identity.h"
#include "sched/wait.h"

/* The monitor trims the pool only after the workers have used it. A stack is stale in the third
 * round after its release. */
enum { TRIM_ROUNDS = 3 };

static struct local_executors {
    struct thread_lock lock;
    struct local_executor *first;
    struct caches caches;
} locals;

static void send_on(struct executor *executor, co_task *task)
{
    (void)executor;
    cogo_send_from_outside(task);
}

/* Every wake-up here is eager, so that none reaches run_next, which no local executor looks at. */
static void wake_eagerly(struct executor *executor, co_task *task)
{
    bool own = task->pins;
    if (own)
        queue_push(executor, task);
    owner_unlock(&executor->queue_lock);
    if (!own)
        cogo_send_from_outside(task);
}

static bool keeps_nothing(struct executor *executor, const co_task *task, bool keeps_one)
{
    (void)executor, (void)task, (void)keeps_one;
    return true;
}

static bool has_no_ranks(struct executor *executor, co_task *task)
{
    (void)executor, (void)task;
    return false;
}

static bool has_no_time_slice(struct executor *executor)
{
    store_relaxed(&executor->calls.left, INT32_MAX);
    return false;
}

/* For cogo_executor_run. */
static void order_turns(struct executor *executor)
{
    happens_before(executor);
}

static bool never(struct executor *executor)
{
    (void)executor;
    return false;
}

static const struct executor_kind local_kind = {
    .send = send_on,
    .wake_eagerly = wake_eagerly,
    .sends_back = keeps_nothing,
    .push_ranked = has_no_ranks,
    .push_ranked_pinned = has_no_ranks,
    .is_outranked = never,
    .preempts = has_no_time_slice,
    .order_turns = order_turns,
    .takes_tasks = never,
    .may_retire = never,
    .is_lasting = never,
};

static int make_executor(struct local_executor **made)
{
    struct local_executor *local = cogo_alloc_aligned(sizeof *local);
    if (!local)
        return -ENOMEM;
    struct executor *executor = &local->executor;
    executor->caches.records.closed = true;
    store_relaxed(&executor->eager_wakes, 1);
    int error = cogo_executor_init(executor, &local_kind, -1);
    if (!error)
        error = cogo_poller_create(&executor->reactor, true);
    if (!error)
        error = cogo_poller_open(executor->reactor);
    if (error) {
        cogo_executor_free(executor);
        cogo_free(local);
        return error;
    }
    local->next = locals.first;
    locals.first = *made = local;
    return 0;
}

/* Tasks that a thread left behind must not run on another. */
static bool is_reusable(const struct local_executor *local)
{
    return local->vacant &&
           local->tasks_made == local->tasks_dropped + load_relaxed(&local->executor.finishes);
}

int cogo_executor_reserve(struct local_executor **reserved)
{
    thread_lock(&locals.lock);
    struct local_executor *local = locals.first;
    while (local && !is_reusable(local))
        local = local->next;
    int error = local ? 0 : make_executor(&local);
    if (!error)
        local->vacant = false;
    thread_unlock(&locals.lock);
    if (!error)
        *reserved = local;
    return error;
}

void cogo_executor_enter(struct local_executor *local)
{
    happens_after(&locals);
    struct executor *executor = &local->executor;
    cogo_executor_meet_thread(executor, &local->no_exceptions);
    executor->now = clock_now();
    stack_t present;
    if (!sigaltstack(NULL, &present) && present.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = executor->signal_stack, .ss_size = SIGNAL_STACK_SIZE},
                    NULL);
}

int cogo_executor_open(struct local_executor **opened)
{
    int error = cogo_executor_reserve(opened);
    if (!error)
        cogo_executor_enter(*opened);
    return error;
}

static void return_stacks(struct executor *executor)
{
    executor_release_vacated(executor);
    cogo_stack_cache_flush(&executor->caches.stacks);
}

void cogo_executor_close(struct local_executor *local)
{
    stack_t present;
    if (!sigaltstack(NULL, &present) && present.ss_sp == local->executor.signal_stack)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    return_stacks(&local->executor);
    happens_before(&locals);
    thread_lock(&locals.lock);
    local->vacant = true;
    thread_unlock(&locals.lock);
}

bool cogo_executor_is_vacant(struct local_executor *local)
{
    thread_lock(&locals.lock);
    bool vacant = local->vacant;
    thread_unlock(&locals.lock);
    return vacant;
}

co_task *cogo_executor_create(struct local_executor *local, const struct spawn_request *request)
{
    thread_lock(&locals.lock);
    co_task *task = cogo_task_create(&locals.caches, request);
    if (task) {
        store_relaxed(&task->executor, &local->executor);
        store_relaxed(&task->references, 2);
        identity_share_home(&local->executor, task);
        task->pins = 1;
        task->fixed = task->hooks_off = true;
        local->tasks_made++;
    }
    thread_unlock(&locals.lock);
    if (task) {
        ordering_begin(task);
        OBSERVE(spawned, task);
    }
    return task;
}

void cogo_executor_destroy(struct local_executor *local, co_task *task)
{
    thread_lock(&locals.lock);
    if (task->kind == TASK_PRIVATE)
        stack_unreserve(&locals.caches.stacks, task->stack_class);
    local->tasks_dropped++;
    thread_unlock(&locals.lock);
    task->identity = NULL;
    task->identity_holds = 0;
    task_move(task, TASK_NEW, TASK_DONE);
    cogo_record_release_uncached(task);
}

void cogo_executor_abandon(co_task *task)
{
    cogo_timer_withdraw(task);
    store_relaxed(&task->state, TASK_DONE);
}

static void occupy(struct executor *executor, co_task *task, const struct local_stack *shared)
{
    executor->shared_bottom = shared->bottom;
    executor->shared_end = shared->end;
    executor->shared_occupant = shared->occupant;
    if (shared->occupant == task)
        return;
    if (!cogo_shared_stack_occupy(executor, task))
        cogo_fatal(task, "there is no memory to save the occupant of its shared stack");
    /* This is how a dump tells that the bytes are in place. */
    if (task->saved)
        task->saved->size = 0;
}

void cogo_executor_run(struct local_executor *local, co_task *task, struct local_stack *shared)
{
    struct executor *executor = &local->executor;
    int saved = *executor->errno_location;
    if (shared)
        occupy(executor, task, shared);
    if (sanitizer_active())
        executor->scheduler_fiber = cogo_fiber_current();
    /* What other threads woke before this turn goes ahead of what the turn wakes. */
    inbox_collect(executor);
    /* With maintenance due, the task picks no successor. */
    store_relaxed(&executor->switches.left, 0);
    /* A local executor's turns are ordered, as its tasks share data without locks. */
    happens_before(resumption_token(task));
    cogo_thread_executor = executor;
    cogo_switch_from_scheduler(executor, task);
    cogo_thread_executor = NULL;
    happens_after(executor);
    if (shared) {
        shared->occupant = executor->shared_occupant;
        executor->shared_bottom = executor->shared_end = NULL;
    } else if (load_relaxed(&task->state) == TASK_DONE) {
        local->trims_left = TRIM_ROUNDS;
    }
    *executor->errno_location = saved;
}

static void trim_stacks(struct local_executor *local)
{
    local->trims_left--;
    local->next_trim = local->executor.now + SECOND;
    return_stacks(&local->executor);
    cogo_stacks_age();
    if (cogo_stacks_trim(local->executor.now + MILLISECOND)) {
        local->trims_left++;
        local->next_trim = local->executor.now + 10 * MILLISECOND;
    }
}

void cogo_executor_poll(struct local_executor *local, int64_t deadline)
{
    struct executor *executor = &local->executor;
    deadline = earlier(deadline, load_relaxed(&executor->timers.earliest));
    if (local->trims_left)
        deadline = earlier(deadline, local->next_trim);
    /* Seq_cst, twice: handshake 2 in scheduler.c. */
    atomic_store(&executor->sleeping, true);
    if (atomic_load(&executor->inbox) || executor->queue.first)
        deadline = 0;
    struct poll_batch batch;
    cogo_poller_wait(executor->reactor, deadline, &batch);
    store_relaxed(&executor->sleeping, false);
    executor->now = clock_now();
    clock_refresh_stamp(executor->now);

    struct executor *outer = current_executor();
    cogo_thread_executor = executor;
    inbox_collect(executor);
    cogo_scheduler.events->dispatch(&batch);
    cogo_timers_fire(executor, executor->now);
    cogo_thread_executor = outer;
    if (local->trims_left && executor->now >= local->next_trim)
        trim_stacks(local);
}

co_task *cogo_executor_take(struct local_executor *local)
{
    inbox_collect(&local->executor);
    return queue_pop(&local->executor);
}

void cogo_executor_extract(struct local_executor *local, co_task *task)
{
    struct executor *executor = &local->executor;
    for (unsigned attempts = 0;; cogo_backoff(&attempts)) {
        inbox_collect(executor);
        co_task *previous = NULL;
        co_task **link = &executor->queue.first;
        for (; *link && *link != task; link = &previous->next)
            previous = *link;
        if (!*link)
            continue;
        *link = task->next;
        if (!*link)
            executor->queue.last = previous;
        count_up(&executor->dequeued, 1);
        return;
    }
}

int cogo_executor_give_way(co_task *self)
{
    wait_begin(self, WAIT_POLL, NULL, false);
    wait_claim(self, 0);
    cogo_wait_wake(self);
    return cogo_wait_park(self, NEVER);
}

void cogo_executors_pause(void)
{
    thread_lock(&locals.lock);
}

void cogo_executors_go_on(bool trimmed)
{
    if (trimmed)
        locals.caches.records = (struct record_cache){0};
    thread_unlock(&locals.lock);
}

bool cogo_task_may_be_local(const co_task *task)
{
    /* The worker of a task that ended before a restart is gone. */
    uint8_t state = load_relaxed(&task->state);
    if (state == TASK_FREE || state == TASK_DONE)
        return true;
    /* Acquire: pairs with cogo_own_thread_launch. */
    struct executor *host = atomic_load_explicit(&task->executor, memory_order_acquire);
    return host && host->kind == &local_kind && load_relaxed(&host->sole_task) != task;
}

void cogo_executors_forget(void (*forget_reactor)(struct reactor *reactor))
{
    for (struct local_executor *local = locals.first; local; local = local->next)
        forget_reactor(local->executor.reactor);
    locals = (struct local_executors){0};
}
