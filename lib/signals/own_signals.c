#include "signals/own_signals.h"

#include "base/futex.h"
#include "base/memory.h"
#include "identity/home.h"
#include "sched/task_identity.h"
#include "sched/wait.h"
#include "signals/signal_queue.h"
#include "signals/signal_router.h"

_Atomic bool cogo_own_signals_are_used, cogo_sigpipe_is_ignored;
_Atomic uint64_t cogo_runtime_signals;

static struct takers {
    struct thread_lock lock;
    struct own_signals *first, *last; /* oldest first */
} takers;

/* Seq_cst, all accesses to a gate: a task changes its own and then reads what is queued for it and
 * what the router has left unclaimed, while a sender writes those and then reads the gate. */
static enum gate hold_gate(struct own_signals *own)
{
    return (enum gate)(atomic_fetch_or(&own->gate, GATE_HELD) % GATE_HELD);
}

static void release_gate(struct own_signals *own)
{
    atomic_fetch_and(&own->gate, ~(uint32_t)GATE_HELD);
}

/* Fails if the gate is marked as used, unless the caller holds the lock. */
static bool set_gate(struct own_signals *own, enum gate to, bool is_locked)
{
    for (unsigned attempts = 0;; cogo_backoff(&attempts)) {
        uint32_t seen = load_relaxed(&own->gate) & ~(uint32_t)GATE_HELD;
        if (seen & GATE_USED && !is_locked)
            return false;
        if (atomic_compare_exchange_strong(&own->gate, &seen, to))
            return true;
    }
}

static enum gate gate_of(const struct own_signals *own)
{
    return (enum gate)(atomic_load(&own->gate) % GATE_HELD);
}

static uint64_t wanted_by(const struct own_signals *own)
{
    return ~load_relaxed(&own->mask) | load_relaxed(&own->awaited);
}

/* The task is running, and cannot stop meanwhile. */
static int send_to_thread(struct own_signals *own, siginfo_t info)
{
    own->raised |= signal_bit(info.si_signo);
    atomic_fetch_add(&own->real_time_raised, info.si_signo > SIGSETXID);
    atomic_fetch_or(&own->gate, GATE_USED);
    return cogo_signal_send_to_thread(own->thread_id, info);
}

/* Under the lock, as are the next four. A default action is the same on any thread. */
static bool act_unless_handled(int number)
{
    if ((uintptr_t)kernel_action(number).handler > (uintptr_t)SIG_IGN)
        return false;
    sys(SYS_tgkill, sys(SYS_getpid), sys(SYS_gettid), number);
    kernel_mask(SIG_UNBLOCK, signal_bit(number));
    kernel_mask(SIG_SETMASK, UINT64_MAX);
    return true;
}

static int enqueue(struct own_signals *own, const siginfo_t *info)
{
    if (!cogo_signal_queue_add(&own->queue, info))
        return -EAGAIN;
    atomic_fetch_or(&own->queued, signal_bit(info->si_signo));
    task_divert(own->task, DIVERT_SIGNALS);
    return 0;
}

static void end_wait(struct own_signals *own)
{
    if (wait_claim(own->task, -EINTR))
        cogo_wait_wake_from_anywhere(own->task, true);
}

static int post_through(struct own_signals *own, enum gate gate, const siginfo_t *info)
{
    uint64_t bit = signal_bit(info->si_signo);
    if (gate == GATE_RUNNING && !(load_relaxed(&own->queued) & bit))
        return send_to_thread(own, *info);
    if (!((load_relaxed(&own->mask) | load_relaxed(&own->awaited)) & bit) &&
        act_unless_handled(info->si_signo))
        return 0;
    int error = enqueue(own, info);
    if (gate == GATE_LISTENING && own_signal_is_due(own))
        end_wait(own);
    return error;
}

static int post(struct own_signals *own, const siginfo_t *info)
{
    int error = post_through(own, hold_gate(own), info);
    release_gate(own);
    return error;
}

int cogo_own_signals_send(const struct identity *identity, const siginfo_t *info)
{
    if (!load_relaxed(&cogo_own_signals_are_used))
        return -ESRCH;
    uint64_t mask = masked_lock(&takers.lock);
    int error = identity->signals ? post(identity->signals, info) : -ESRCH;
    masked_unlock(&takers.lock, mask);
    return error;
}

void cogo_own_signals_cancel(const struct identity *identity)
{
    uint64_t mask = masked_lock(&takers.lock);
    struct own_signals *own = identity->signals;
    if (own) {
        atomic_fetch_or(&own->cancellation, CANCEL_REQUESTED);
        task_divert(own->task, DIVERT_CANCEL);
        enum gate gate = hold_gate(own);
        if (gate == GATE_LISTENING && cancellation_is_due(own, own->cancellation_ends))
            end_wait(own);
        if (gate == GATE_RUNNING && cancellation_is_due(own, false))
            cogo_thread_poke(own->thread_id);
        release_gate(own);
    }
    masked_unlock(&takers.lock, mask);
}

/* Whether the task would not look at a signal until some other event had come. */
static bool is_deaf(const struct own_signals *own)
{
    return gate_of(own) == GATE_AWAY && load_relaxed(&own->task->state) >= TASK_WAITING;
}

/* The gate is read first, as a task that has come to listen has published its mask by that. */
static struct own_signals *find_taker(int number, bool even_deaf)
{
    struct own_signals *found = NULL;
    for (struct own_signals *each = takers.first; each; each = each->next) {
        if ((is_deaf(each) && !even_deaf) || !(wanted_by(each) & signal_bit(number)))
            continue;
        /* One that has been given a signal already may never come back for another. */
        if (!own_signal_is_due(each))
            return each;
        found = found ? found : each;
    }
    return found;
}

enum routing cogo_own_signals_route(int number)
{
    if (load_relaxed(&cogo_runtime_signals) & signal_bit(number))
        return NO_TAKER;
    uint64_t mask = masked_lock(&takers.lock);
    struct own_signals *taker = find_taker(number, false);
    if (!taker && (uintptr_t)kernel_action(number).handler <= (uintptr_t)SIG_IGN)
        taker = find_taker(number, true);
    enum routing routing = taker ? TAKER_IS_BUSY : NO_TAKER;
    if (taker) {
        siginfo_t info;
        enum gate gate = hold_gate(taker);
        if ((gate == GATE_LISTENING ? !own_signal_is_due(taker) : is_deaf(taker)) &&
            !atomic_load(&taker->thread_id) && wanted_by(taker) & signal_bit(number))
            routing = ROUTED;
        if (routing == ROUTED && kernel_take(signal_bit(number), &info)) {
            cogo_signal_unseal(&info);
            post_through(taker, gate, &info);
        }
        release_gate(taker);
    }
    masked_unlock(&takers.lock, mask);
    return routing;
}

/* The kernel gives the others to the thread that has earned them, or to the one that was named. */
static bool prefers_main_thread(const siginfo_t *info)
{
    return info->si_signo != SIGPROF && info->si_signo != SIGVTALRM && info->si_code != SI_TIMER &&
           (info->si_code != SI_QUEUE || current_executor());
}

static struct own_signals *better_taker(const struct own_signals *running, const siginfo_t *info)
{
    struct own_signals *first = takers.first;
    if (first && first->is_main && prefers_main_thread(info) && !is_deaf(first) &&
        wanted_by(first) & signal_bit(info->si_signo))
        return first;
    return running || !current_executor() ? NULL : find_taker(info->si_signo, false);
}

bool cogo_own_signals_intercept(const siginfo_t *info, bool for_this_thread)
{
    struct own_signals *own = current_own_signals();
    if (signal_is_fault(info) || (info->si_signo == SIGABRT && for_this_thread))
        return false;
    if (own && for_this_thread && info->si_signo > SIGSETXID)
        atomic_fetch_sub(&own->real_time_raised, 1);
    bool must_wait = own && (task_is_in_hook(own->task) || gate_of(own) != GATE_RUNNING ||
                             atomic_load(&own->queued) & signal_bit(info->si_signo));
    if (!must_wait && (for_this_thread || (own && own->is_main)))
        return false;
    uint64_t mask = masked_lock(&takers.lock);
    struct own_signals *other = for_this_thread ? NULL : better_taker(own, info);
    bool taken = other && other != own && !post(other, info);
    if (!taken && must_wait) {
        taken = !enqueue(own, info);
        for (siginfo_t later;
             taken && info->si_signo > SIGSETXID && kernel_take(signal_bit(info->si_signo), &later);
             enqueue(own, &later))
            atomic_fetch_sub(&own->real_time_raised, cogo_signal_unseal(&later));
    }
    masked_unlock(&takers.lock, mask);
    return taken;
}

uint64_t cogo_own_signals_mask(struct own_signals *own, int how, uint64_t set, bool safe)
{
    set = blockable(set) &
          ~(how == SIG_UNBLOCK ? 0 : load_relaxed(&cogo_runtime_signals) & signal_bit(SIGPROF));
    uint64_t before = load_relaxed(&own->mask);
    uint64_t after = how == SIG_BLOCK ? before | set : how == SIG_UNBLOCK ? before & ~set : set;
    store_relaxed(&own->mask, after);
    own->at_safe_point = safe;
    before = kernel_mask(how, set);
    own->at_safe_point = false;
    /* A call that no hook sees, such as setcontext, may have changed the mask. */
    after = how == SIG_BLOCK ? before | set : how == SIG_UNBLOCK ? before & ~set : set;
    store_relaxed(&own->mask, after);
    if (own_signal_is_due(own) && !task_is_in_hook(own->task))
        cogo_own_signals_raise(own, NULL, safe);
    return before;
}

void cogo_own_signals_raise(struct own_signals *own, const siginfo_t *also, bool safe)
{
    uint64_t mask = masked_lock(&takers.lock);
    task_undivert(own->task, DIVERT_SIGNALS);
    store_relaxed(&own->queued, 0);
    for (siginfo_t info; cogo_signal_queue_take(&own->queue, UINT64_MAX, &info);)
        send_to_thread(own, info);
    if (also)
        send_to_thread(own, *also);
    own->at_safe_point = safe;
    masked_unlock(&takers.lock, mask);
    own->at_safe_point = false;
}

void cogo_own_signals_catch_up(co_task *self)
{
    struct own_signals *own = current_own_signals();
    if (!own || own->task != self || task_is_in_hook(self))
        return;
    own->interrupted = false;
    if (own_signal_is_due(own))
        cogo_own_signals_raise(own, NULL, false);
    if (cancellation_is_due(own, false))
        cogo_thread_poke(own->thread_id);
}

int cogo_own_signals_take(struct own_signals *own, uint64_t set, siginfo_t *info)
{
    int number = 0;
    if (atomic_load(&own->queued) & set) {
        uint64_t mask = masked_lock(&takers.lock);
        number = cogo_signal_queue_take(&own->queue, set, info);
        store_relaxed(&own->queued, cogo_signal_queue_numbers(own->queue));
        masked_unlock(&takers.lock, mask);
    }
    if (!number && (number = kernel_take(set, info)))
        cogo_signal_unseal(info);
    return number;
}

/* A write that fails raises one of two signals on its thread, unseen. */
static uint64_t pending_from_writes(const struct own_signals *own)
{
    bool may_be =
        load_relaxed(&own->mask) & signal_bit(SIGPIPE) && !load_relaxed(&cogo_sigpipe_is_ignored);
    return may_be ? kernel_pending() & (signal_bit(SIGPIPE) | signal_bit(SIGXFSZ)) : 0;
}

/* Under the lock: takes the task's signals off its thread. The kernel gives a thread's own signals
 * before any of the process's. */
static void collect(struct own_signals *own, uint64_t also)
{
    uint64_t set = own->raised | also;
    own->raised = 0;
    int real_time = atomic_exchange(&own->real_time_raised, 0);
    /* A real-time signal of the process's would lose its place in the queue. */
    for (siginfo_t info; kernel_take(real_time ? set : set & (signal_bit(SIGCANCEL) - 1), &info);
         enqueue(own, &info)) {
        if (!cogo_signal_unseal(&info)) {
            cogo_signal_send_to_process(info);
            return;
        }
        real_time -= info.si_signo > SIGSETXID;
    }
}

static void use_workers_stack(const struct executor *executor)
{
    stack_t stack = {.ss_sp = executor_signal_stack(executor), .ss_size = SIGNAL_STACK_SIZE};
    sys(SYS_sigaltstack, &stack, NULL);
}

/* Only the hooks know what to make of -EINTR. */
static bool signals_end_wait(const co_task *self, bool *cancellation_ends)
{
    if (!task_is_in_hook(self) || load_relaxed(&self->state) < TASK_WAITING)
        return false;
    switch (load_relaxed(&self->reason)) {
    case WAIT_THREAD_LOCK:
    case WAIT_ONCE:
        *cancellation_ends = false;
        return true;
    case WAIT_SLEEP:
    case WAIT_READABLE:
    case WAIT_WRITABLE:
    case WAIT_POLL:
    case WAIT_SIGNAL:
    case WAIT_CHILD:
    case WAIT_FILE:
    case WAIT_CONDITION:
    case WAIT_SEMAPHORE:
        *cancellation_ends = true;
        return true;
    default:
        return false;
    }
}

static void finish(co_task *self, struct attachment *attachment);
static const struct attachment_kind own_signals_kind = {.finish = finish};

static bool has_mask(const co_task *task, uint64_t mask)
{
    const struct attachment *attachment = task ? task_attachment(task, &own_signals_kind) : NULL;
    return attachment && load_relaxed(&((const struct own_signals *)attachment)->mask) == mask;
}

void cogo_own_signals_suspend(struct executor *executor, struct own_signals *own,
                              const co_task *next)
{
    if (own->operations)
        own->operations->turn(own->thread, false);
    bool listens = signals_end_wait(own->task, &own->cancellation_ends);
    enum gate gate = listens ? GATE_LISTENING : GATE_AWAY;
    uint64_t from_writes = pending_from_writes(own);
    if (from_writes || !set_gate(own, gate, false)) {
        uint64_t mask = masked_lock(&takers.lock);
        collect(own, from_writes);
        set_gate(own, gate, true);
        masked_unlock(&takers.lock, mask);
    }
    if (own->alternate_stack.ss_size)
        use_workers_stack(executor);
    /* Between two tasks with one mask, a signal that arrives can go to the second. */
    uint64_t mask = load_relaxed(&own->mask);
    uint64_t between = workers_mask() | signals_of(executor)->awaited;
    signals_of(executor)->mask_is_handed_on =
        !signals_of(executor)->awaited && has_mask(next, mask);
    if (!signals_of(executor)->mask_is_handed_on && mask != between)
        store_relaxed(&own->mask, kernel_mask(SIG_SETMASK, between));
    signals_of(executor)->own = NULL;
    signals_of(executor)->task_has_mask = false;
    /* Release: tells the router that earlier handlers have queued their signals. */
    atomic_store_explicit(&own->thread_id, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (!listens)
        return;
    if (own_signal_is_due(own) || cancellation_is_due(own, own->cancellation_ends))
        end_wait(own);
    else
        router_offer(wanted_by(own));
}

void cogo_own_signals_resume(struct executor *executor, struct own_signals *own)
{
    co_task *self = own->task;

    if (gate_of(own) == GATE_LISTENING && self->outcome == -EINTR) {
        own->interrupted = true;
        own->interrupted_reason = load_relaxed(&self->reason);
    }
    set_gate(own, GATE_AWAY, false); /* or the router would compete with the kernel */
    store_relaxed(&own->thread_id, executor_thread_id(executor));
    signals_of(executor)->task_has_mask = true;
    signals_of(executor)->own = own;
    if (own->alternate_stack.ss_size)
        sys(SYS_sigaltstack, &own->alternate_stack, NULL);
    uint64_t mask = load_relaxed(&own->mask);
    if (!signals_of(executor)->mask_is_handed_on &&
        mask != (workers_mask() | signals_of(executor)->awaited))
        kernel_mask(SIG_SETMASK, mask);
    signals_of(executor)->mask_is_handed_on = false;
    set_gate(own, GATE_RUNNING, false);
    if (own->operations)
        own->operations->turn(own->thread, true);
    if (own->interrupted)
        task_divert(self, DIVERT_SIGNALS);
    if (task_is_in_hook(self))
        return;
    if (atomic_load(&own->queued))
        cogo_own_signals_raise(own, NULL, false);
}

static void finish(co_task *self, struct attachment *attachment)
{
    struct own_signals *own = container_of(attachment, struct own_signals, attachment);
    struct executor *executor = current_executor();
    if (own->operations)
        own->operations->turn(own->thread, false);
    masked_lock(&takers.lock);
    *(own->previous ? &own->previous->next : &takers.first) = own->next;
    *(own->next ? &own->next->previous : &takers.last) = own->previous;
    if (own->identity)
        own->identity->signals = NULL;
    collect(own, pending_from_writes(own));
    for (siginfo_t info; cogo_signal_queue_take(&own->queue, UINT64_MAX, &info);)
        if (!signal_is_for_one_thread(&info) && info.si_code != SI_QUEUE)
            cogo_signal_send_to_process(info);
    task_undivert(self, DIVERT_SIGNALS | DIVERT_CANCEL | DIVERT_MOVE);
    if (own->alternate_stack.ss_size)
        use_workers_stack(executor);
    signals_of(executor)->own = NULL;
    signals_of(executor)->task_has_mask = false;
    masked_unlock(&takers.lock, workers_mask() | signals_of(executor)->awaited);
    cogo_task_detach(self, attachment);
    cogo_free(own);
}

static void *begin(struct task_wrapper *wrapper)
{
    struct own_signals *own = container_of(wrapper, struct own_signals, wrapper);
    cogo_own_signals_resume(current_executor(), own);
    return task_run_wrapped(own->task, own->start);
}

struct own_signals *cogo_own_signals_new(void)
{
    struct own_signals *own = cogo_router_need() ? NULL : cogo_alloc(sizeof *own);
    if (own)
        *own = (struct own_signals){.attachment.kind = &own_signals_kind,
                                    .wrapper.run = begin,
                                    .mask = kernel_mask(SIG_BLOCK, 0)};
    return own;
}

void cogo_own_signals_grant(co_task *task, struct own_signals *own)
{
    own->task = task;
    own->start = task_wrap(task, &own->wrapper);
    cogo_task_attach(task, &own->attachment);
    store_relaxed(&cogo_own_signals_are_used, true);

    uint64_t mask = masked_lock(&takers.lock);
    own->identity = cogo_task_owns_identity(task) ? task->identity : NULL;
    if (own->identity)
        own->identity->signals = own;
    own->previous = takers.last;
    *(takers.last ? &takers.last->next : &takers.first) = own;
    takers.last = own;
    masked_unlock(&takers.lock, mask);
}

void cogo_own_signals_forget(void)
{
    takers = (struct takers){0};
    store_relaxed(&cogo_runtime_signals, 0);
    cogo_signal_queues_forget();
    cogo_router_forget();
}
