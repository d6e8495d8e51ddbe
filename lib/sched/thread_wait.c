#include "sched/thread_wait.h"

#include "base/futex.h"
#include "base/internal_fd.h"
#include "sched/wait.h"

#include <sys/eventfd.h>
#include <threads.h>

enum { AWAKE, ASLEEP, WOKEN, SPINS_BEFORE_SLEEP = 100 };

struct thread_task {
    co_task task;
    _Atomic uint32_t signal;
    _Atomic bool awaits_others;
    bool polling;
    struct internal_fd doorbell; /* an eventfd, while polling */
};

static THREAD_LOCAL struct thread_task this_thread = {
    .task = {.kind = TASK_THREAD, .state = TASK_RUNNING, .limit = NEVER, .identity_holds = 1}};

co_task *cogo_thread_task(void)
{
    return &this_thread.task;
}

const co_task *cogo_thread_task_at(uintptr_t futex)
{
    return (const co_task *)(futex - offsetof(struct thread_task, signal));
}

_Atomic bool *cogo_thread_awaits_others(void)
{
    return &this_thread.awaits_others;
}

/* Returns false if the deadline came first. */
static bool await_wake(struct thread_task *thread, int64_t deadline)
{
    for (int i = 0; i < SPINS_BEFORE_SLEEP && load_relaxed(&thread->signal) == AWAKE; i++)
        cpu_relax();
    for (;;) {
        uint32_t seen = AWAKE;
        /* Acquire: pairs with the exchange in cogo_thread_wake. */
        atomic_compare_exchange_strong_explicit(&thread->signal, &seen, ASLEEP,
                                                memory_order_acquire, memory_order_acquire);
        if (seen == WOKEN)
            return true;
        if (!futex_wait_for_others(&thread->signal, ASLEEP, deadline))
            return false;
    }
}

static int resume(struct thread_task *thread)
{
    store_relaxed(&thread->signal, AWAKE);
    happens_after(resumption_token(&thread->task));
    task_move(&thread->task, TASK_READY, TASK_RUNNING);
    return thread->task.outcome;
}

/* Ends the wait with `outcome`, unless somebody else has claimed it and is about to wake us. */
static int give_up(struct thread_task *thread, int outcome)
{
    if (!wait_claim(&thread->task, outcome))
        await_wake(thread, NEVER);
    return resume(thread);
}

int cogo_thread_park(co_task *self, int64_t deadline)
{
    struct thread_task *thread = container_of(self, struct thread_task, task);
    /* A scope that fails cancels the thread that owns it. */
    if (cancellation_is_pending(self)) {
        happens_after(cancellation_token(self));
        return give_up(thread, -ECANCELED);
    }
    return await_wake(thread, deadline) ? resume(thread) : give_up(thread, -ETIMEDOUT);
}

void cogo_thread_wake(co_task *task)
{
    struct thread_task *thread = container_of(task, struct thread_task, task);
    if (thread->polling)
        cogo_internal_fd_ring(&thread->doorbell);
    /* Release: pairs with await_wake. After it the thread may be gone. */
    if (atomic_exchange_explicit(&thread->signal, WOKEN, memory_order_release) == ASLEEP)
        futex_wake(&thread->signal, 1);
}

int cogo_thread_prepare_polling(co_task *self)
{
    struct thread_task *thread = container_of(self, struct thread_task, task);
    long doorbell = sys(SYS_eventfd2, 0, EFD_CLOEXEC);
    int error = cogo_internal_fd_open(&thread->doorbell, doorbell, &thread->doorbell);
    thread->polling = !error;
    return error;
}

int cogo_thread_park_polling(co_task *self, struct pollfd *descriptors, const int *outcomes,
                             size_t count, int64_t deadline)
{
    struct thread_task *thread = container_of(self, struct thread_task, task);
    if (cancellation_is_pending(self))
        return give_up(thread, -ECANCELED);
    struct held_number doorbell = internal_fd_hold(&thread->doorbell);
    descriptors[count] = (struct pollfd){.fd = doorbell.fd, .events = POLLIN};
    long ready;
    struct timespec left;
    do
        ready = sys(SYS_ppoll, descriptors, count + 1, time_left(deadline, &left));
    while (ready == -EINTR);
    internal_fd_release(&thread->doorbell, doorbell);

    /* A doorbell that is being moved rings with no claim behind it: a spurious wake-up. */
    int outcome = ready < 0 ? (int)ready : ready && count ? outcomes[0] : -ETIMEDOUT;
    for (size_t i = count; ready > 0 && i--;)
        if (descriptors[i].revents)
            outcome = outcomes[i];
    return give_up(thread, outcome);
}

void cogo_thread_end_polling(co_task *self)
{
    struct thread_task *thread = container_of(self, struct thread_task, task);
    cogo_internal_fd_close(&thread->doorbell);
    thread->polling = false;
}

/* One of C11's keys, which the hooks do not see. */
static tss_t key;
static bool has_key;

static void finish_thread(void *record)
{
    co_task *self = record;
    while (self->attachments)
        self->attachments->kind->finish(self, self->attachments);
}

/* Ahead of the constructors of a program that is linked statically. */
__attribute__((constructor(101))) static void make_key(void)
{
    has_key = tss_create(&key, finish_thread) == thrd_success;
}

bool cogo_thread_watch_end(co_task *self)
{
    int saved = errno;
    bool watched = has_key && tss_set(key, self) == thrd_success;
    errno = saved;
    return watched;
}
