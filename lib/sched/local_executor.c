#include "sched/local_executor.h"

#include "base/fiber.h"
#include "base/futex.h"
#include "sched/observer.h"
#include "sched/run_queue.h"
#include "sched/switch.h"
#include "sched/task_identity.h"
#include "sched/timers.h"
#include "sched/wait.h"

/* The monitor trims the pool only after the workers have used it. A stack is stale in the third
 * round after its release. */
enum { TRIM_ROUNDS = 3 };

static struct guests {
    struct thread_lock lock;
    struct guest *first;
    struct caches caches;
} guests;

static int make_guest(struct guest **made)
{
    struct guest *guest = cogo_alloc_aligned(sizeof *guest);
    if (!guest)
        return -ENOMEM;
    struct worker *worker = &guest->worker;
    worker->guest = true;
    worker->index = -1;
    worker->caches.records.closed = true;
    store_relaxed(&worker->eager_wakes, 1);
    store_relaxed(&worker->timers.earliest, NEVER);
    worker->signal_stack = cogo_map_stacks(SIGNAL_STACK_SIZE);
    int error = worker->signal_stack ? cogo_poller_create(&worker->reactor, true) : -ENOMEM;
    if (!error)
        error = cogo_poller_open(worker->reactor);
    if (error) {
        cogo_worker_close(worker);
        cogo_free(guest);
        return error;
    }
    guest->next = guests.first;
    guests.first = *made = guest;
    return 0;
}

/* Tasks that a thread left behind must not run on another. */
static bool is_reusable(const struct guest *guest)
{
    return guest->vacant &&
           guest->tasks_made == guest->tasks_dropped + load_relaxed(&guest->worker.finishes);
}

int cogo_guest_reserve(struct guest **reserved)
{
    thread_lock(&guests.lock);
    struct guest *guest = guests.first;
    while (guest && !is_reusable(guest))
        guest = guest->next;
    int error = guest ? 0 : make_guest(&guest);
    if (!error)
        guest->vacant = false;
    thread_unlock(&guests.lock);
    if (!error)
        *reserved = guest;
    return error;
}

void cogo_guest_enter(struct guest *guest)
{
    happens_after(&guests);
    struct worker *worker = &guest->worker;
    cogo_worker_meet_thread(worker, &guest->no_exceptions);
    worker->now = clock_now();
    stack_t present;
    if (!sigaltstack(NULL, &present) && present.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = worker->signal_stack, .ss_size = SIGNAL_STACK_SIZE}, NULL);
}

int cogo_guest_open(struct guest **opened)
{
    int error = cogo_guest_reserve(opened);
    if (!error)
        cogo_guest_enter(*opened);
    return error;
}

static void return_stacks(struct worker *worker)
{
    worker_release_vacated(worker);
    cogo_stack_cache_flush(&worker->caches.stacks);
}

void cogo_guest_close(struct guest *guest)
{
    stack_t present;
    if (!sigaltstack(NULL, &present) && present.ss_sp == guest->worker.signal_stack)
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    return_stacks(&guest->worker);
    happens_before(&guests);
    thread_lock(&guests.lock);
    guest->vacant = true;
    thread_unlock(&guests.lock);
}

bool cogo_guest_is_vacant(struct guest *guest)
{
    thread_lock(&guests.lock);
    bool vacant = guest->vacant;
    thread_unlock(&guests.lock);
    return vacant;
}

co_task *cogo_guest_create(struct guest *guest, const struct spawn_request *request)
{
    thread_lock(&guests.lock);
    co_task *task = cogo_task_create(&guests.caches, request);
    if (task) {
        store_relaxed(&task->worker, &guest->worker);
        store_relaxed(&task->references, 2);
        identity_share_home(&guest->worker, task);
        task->pins = 1;
        task->fixed = task->hooks_off = true;
        guest->tasks_made++;
    }
    thread_unlock(&guests.lock);
    if (task) {
        ordering_begin(task);
        OBSERVE(spawned, task);
    }
    return task;
}

void cogo_guest_destroy(struct guest *guest, co_task *task)
{
    thread_lock(&guests.lock);
    if (task->kind == TASK_PRIVATE)
        stack_unreserve(&guests.caches.stacks, task->stack_class);
    guest->tasks_dropped++;
    thread_unlock(&guests.lock);
    task->identity = NULL;
    task->identity_holds = 0;
    task_move(task, TASK_NEW, TASK_DONE);
    cogo_record_release_uncached(task);
}

static void occupy(struct worker *worker, co_task *task, const struct guest_stack *shared)
{
    worker->shared_bottom = shared->bottom;
    worker->shared_end = shared->end;
    worker->shared_occupant = shared->occupant;
    if (shared->occupant == task)
        return;
    if (!cogo_shared_stack_occupy(worker, task))
        cogo_fatal(task, "there is no memory to save the occupant of its shared stack");
    /* This is how a dump tells that the bytes are in place. */
    if (task->saved)
        task->saved->size = 0;
}

void cogo_guest_run(struct guest *guest, co_task *task, struct guest_stack *shared)
{
    struct worker *worker = &guest->worker;
    int saved = *worker->errno_location;
    if (shared)
        occupy(worker, task, shared);
    if (sanitizer_active())
        worker->scheduler_fiber = cogo_fiber_current();
    /* What other threads woke before this turn goes ahead of what the turn wakes. */
    inbox_collect(worker);
    /* With maintenance due, the task picks no successor. */
    store_relaxed(&worker->switches.left, 0);
    /* A guest's turns are ordered, as its tasks share data without locks. */
    happens_before(resumption_token(task));
    cogo_thread_worker = worker;
    cogo_switch_from_scheduler(worker, task);
    cogo_thread_worker = NULL;
    happens_after(worker);
    if (shared) {
        shared->occupant = worker->shared_occupant;
        worker->shared_bottom = worker->shared_end = NULL;
    } else if (load_relaxed(&task->state) == TASK_DONE) {
        guest->trims_left = TRIM_ROUNDS;
    }
    *worker->errno_location = saved;
}

static void trim_stacks(struct guest *guest)
{
    guest->trims_left--;
    guest->next_trim = guest->worker.now + SECOND;
    return_stacks(&guest->worker);
    cogo_stacks_age();
    if (cogo_stacks_trim(guest->worker.now + MILLISECOND)) {
        guest->trims_left++;
        guest->next_trim = guest->worker.now + 10 * MILLISECOND;
    }
}

void cogo_guest_poll(struct guest *guest, int64_t deadline)
{
    struct worker *worker = &guest->worker;
    deadline = earlier(deadline, load_relaxed(&worker->timers.earliest));
    if (guest->trims_left)
        deadline = earlier(deadline, guest->next_trim);
    /* Seq_cst, twice: handshake 2 in scheduler.c. */
    atomic_store(&worker->sleeping, true);
    if (atomic_load(&worker->inbox) || worker->queue.first)
        deadline = 0;
    struct poll_batch batch;
    cogo_poller_wait(worker->reactor, deadline, &batch);
    store_relaxed(&worker->sleeping, false);
    worker->now = clock_now();
    clock_refresh_stamp(worker->now);

    struct worker *outer = current_worker();
    cogo_thread_worker = worker;
    inbox_collect(worker);
    cogo_scheduler.events->dispatch(&batch);
    cogo_timers_fire(worker, worker->now);
    cogo_thread_worker = outer;
    if (guest->trims_left && worker->now >= guest->next_trim)
        trim_stacks(guest);
}

co_task *cogo_guest_take(struct guest *guest)
{
    inbox_collect(&guest->worker);
    return queue_pop(&guest->worker);
}

void cogo_guest_extract(struct guest *guest, co_task *task)
{
    struct worker *worker = &guest->worker;
    for (unsigned attempts = 0;; cogo_backoff(&attempts)) {
        inbox_collect(worker);
        co_task *previous = NULL;
        co_task **link = &worker->queue.first;
        for (; *link && *link != task; link = &previous->next)
            previous = *link;
        if (!*link)
            continue;
        *link = task->next;
        if (!*link)
            worker->queue.last = previous;
        count_up(&worker->dequeued, 1);
        return;
    }
}

int cogo_guest_give_way(co_task *self)
{
    wait_begin(self, WAIT_POLL, NULL, false);
    wait_claim(self, 0);
    cogo_wait_wake(self);
    return cogo_wait_park(self, NEVER);
}

void cogo_guests_pause(void)
{
    thread_lock(&guests.lock);
}

void cogo_guests_go_on(bool trimmed)
{
    if (trimmed)
        guests.caches.records = (struct record_cache){0};
    thread_unlock(&guests.lock);
}

void cogo_guests_forget(void (*forget_reactor)(struct reactor *reactor))
{
    for (struct guest *guest = guests.first; guest; guest = guest->next)
        forget_reactor(guest->worker.reactor);
    guests = (struct guests){0};
}
