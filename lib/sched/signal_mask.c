#include "sched/signal_mask.h"

#include "base/memory.h"
#include "base/sys.h"
#include "sched/task_identity.h"

struct pending_signal {
    struct pending_signal *next;
    siginfo_t info;
};

/* The kernel never blocks the first two, and libc keeps the next two for itself. */
static uint64_t blockable(uint64_t set)
{
    return set & ~(signal_bit(SIGKILL) | signal_bit(SIGSTOP) | signal_bit(32) | signal_bit(33));
}

static uint64_t workers_mask(void)
{
    return blockable(kernel_set(&cogo_scheduler.signal_mask));
}

static uint64_t set_mask(int how, uint64_t set)
{
    uint64_t old = 0;
    sys(SYS_rt_sigprocmask, how, &set, &old, sizeof set);
    return old;
}

static void send_to(long thread, int number)
{
    sys(SYS_tgkill, sys(SYS_getpid), thread, number);
}

void cogo_signals_collect(void)
{
    struct worker *worker = current_worker();
    /* Seq_cst: see cogo_identity_signal. */
    uint64_t pending = atomic_exchange(&worker->identities.in_use->pending_signals, 0);
    if (pending)
        task_knows_its_thread(worker);
    for (; pending; pending &= pending - 1)
        send_to(load_relaxed(&worker->thread_id), __builtin_ctzll(pending) + 1);
}

/* The kernel thread that is to take the signal now, or 0 if it has to wait in the identity. */
static int taker(struct identity *identity, int number)
{
    int waiter = atomic_load(&identity->signal_waiter);
    if (waiter || (workers_mask() ^ atomic_load(&identity->mask_difference)) & signal_bit(number))
        return waiter;
    struct worker *worker = cogo_identity_worker(identity);
    return worker ? load_relaxed(&worker->thread_id) : 0;
}

int cogo_identity_signal(struct identity *identity, int number, const union sigval *value)
{
    /* Seq_cst, all: we store the signal and then read the mask and the waiter, while the task
     * stores those and then collects. Whoever clears the bit sends the signal. */
    uint64_t bit = signal_bit(number);
    int thread = taker(identity, number);
    if (!thread) {
        atomic_fetch_or(&identity->pending_signals, bit);
        thread = taker(identity, number);
        if (!thread || !(atomic_fetch_and(&identity->pending_signals, ~bit) & bit))
            return 0;
    }
    pid_t process = (pid_t)sys(SYS_getpid);
    if (!value)
        return (int)sys(SYS_tgkill, process, thread, number);
    siginfo_t info = {.si_signo = number, .si_code = SI_QUEUE};
    info.si_pid = process;
    info.si_uid = (uid_t)sys(SYS_getuid);
    info.si_value = *value;
    return (int)sys(SYS_rt_tgsigqueueinfo, process, thread, number, &info);
}

/* A task with a mask of its own holds its identity, so that a sender can find that mask. */
static void note_mask(struct worker *worker, co_task *self, uint64_t mask)
{
    bool own = mask != workers_mask();
    struct identity *identity = worker->identities.in_use;
    if (own && !worker->signals.task_has_mask)
        task_hold_identity(self);
    else if (!own && worker->signals.task_has_mask)
        task_release_identity(self);
    worker->signals.task_has_mask = own;
    worker->signals.task_mask = mask;
    if (!identity->is_home)
        atomic_store(&identity->mask_difference, mask ^ workers_mask());
}

/* The kernel's mask, less what is blocked only for other tasks that wait. */
static uint64_t as_task_sees(const struct worker *worker, uint64_t mask)
{
    uint64_t known = worker->signals.task_has_mask ? worker->signals.task_mask : workers_mask();
    return mask & ~(worker->signals.awaited & ~known);
}

int cogo_task_sigmask(co_task *self, int how, const uint64_t *set, uint64_t *old)
{
    if (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
        return EINVAL;
    struct worker *worker = current_worker();
    uint64_t given = set ? blockable(*set) : 0;
    uint64_t awaited = worker->signals.awaited;
    how = set ? how : SIG_BLOCK;
    uint64_t before = as_task_sees(
        worker, set_mask(how, how == SIG_UNBLOCK ? given & ~awaited : given | awaited));
    if (old)
        *old = before;
    if (!set)
        return 0;
    note_mask(worker, self,
              how == SIG_BLOCK     ? before | given
              : how == SIG_UNBLOCK ? before & ~given
                                   : given);
    if (how != SIG_BLOCK &&
        atomic_load(&worker->identities.in_use->pending_signals) & ~worker->signals.task_mask)
        cogo_signals_collect();
    return 0;
}

/* The mask that is noted cannot be the true one, which the next switch reads. */
void cogo_task_sigmask_changed(co_task *self)
{
    struct worker *worker = current_worker();
    if (!worker->signals.task_has_mask)
        note_mask(worker, self, workers_mask() ^ signal_bit(SIGKILL));
}

static bool is_for_this_thread(const siginfo_t *info)
{
    /* The kernel raises the last two as if the process had, in the thread whose write failed. */
    return info->si_code == SI_TKILL || ((info->si_signo == SIGPIPE || info->si_signo == SIGXFSZ) &&
                                         info->si_pid == sys(SYS_getpid));
}

static void make_pending(struct worker *worker, struct pending_signal *list)
{
    for (struct pending_signal *next; list; list = next) {
        next = list->next;
        sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), load_relaxed(&worker->thread_id),
            list->info.si_signo, &list->info);
        cogo_free(list);
    }
}

/* Takes the signals that were sent to the task, which the workers' mask would let through. Those
 * for the whole process are left for the next task that admits them. */
static struct pending_signal *take_pending(struct worker *worker)
{
    uint64_t set = 0;
    sys(SYS_rt_sigpending, &set, sizeof set);
    set &= ~(workers_mask() | worker->signals.awaited);
    struct pending_signal *lists[2] = {0};
    struct pending_signal **ends[2] = {&lists[0], &lists[1]};
    for (struct pending_signal *signal; set && (signal = cogo_alloc(sizeof *signal));) {
        if (sys(SYS_rt_sigtimedwait, &set, &signal->info, &(struct timespec){0}, sizeof set) < 0) {
            cogo_free(signal);
            break;
        }
        bool own = is_for_this_thread(&signal->info);
        signal->next = NULL;
        *ends[own] = signal;
        ends[own] = &signal->next;
    }
    make_pending(worker, lists[false]);
    return lists[true];
}

void cogo_signals_suspend(struct worker *worker, struct suspended_signals *saved)
{
    saved->pending = take_pending(worker);
    saved->mask =
        as_task_sees(worker, set_mask(SIG_SETMASK, workers_mask() | worker->signals.awaited));
    if (!worker->identities.in_use->is_home)
        atomic_store(&worker->identities.in_use->mask_difference, saved->mask ^ workers_mask());
    worker->signals.task_has_mask = false;
}

void cogo_signals_resume(struct worker *worker, struct suspended_signals *saved)
{
    worker->signals.task_has_mask = true;
    set_mask(SIG_SETMASK, saved->mask | worker->signals.awaited);
    make_pending(worker, saved->pending);
    note_mask(worker, running_task(worker), saved->mask);
}

void cogo_signals_discard(struct worker *worker, co_task *self)
{
    for (struct pending_signal *next, *each = take_pending(worker); each; each = next) {
        next = each->next;
        cogo_free(each);
    }
    store_relaxed(&worker->identities.in_use->pending_signals, 0);
    set_mask(SIG_SETMASK, workers_mask() | worker->signals.awaited);
    note_mask(worker, self, workers_mask());
}

uint64_t cogo_signal_wait_begin(co_task *self, uint64_t set)
{
    self->pins++;
    struct worker *worker = current_worker();
    if (!worker || worker->guest)
        return 0;
    task_hold_identity(self);
    struct worker_signals *signals = &worker->signals;
    uint64_t kept = signals->task_has_mask ? set & signals->task_mask & ~workers_mask() : 0;
    signals->awaited |= kept;
    for (uint64_t each = kept; each; each &= each - 1)
        signals->waiters[__builtin_ctzll(each)]++;
    if (!self->identity->is_home) {
        /* Seq_cst: see cogo_identity_signal. */
        atomic_store(&self->identity->signal_waiter, load_relaxed(&worker->thread_id));
        cogo_signals_collect();
    }
    return kept;
}

void cogo_signal_wait_end(co_task *self, uint64_t kept_blocked)
{
    self->pins--;
    struct worker *worker = current_worker();
    if (!worker || worker->guest)
        return;
    store_relaxed(&self->identity->signal_waiter, 0);
    /* More signals may be pending on this thread, where the task's next wait has to look. */
    if (!self->pinned_in_hook && task_is_in_hook(self)) {
        self->pinned_in_hook = true;
        self->pins++;
    }
    for (; kept_blocked; kept_blocked &= kept_blocked - 1)
        if (!--worker->signals.waiters[__builtin_ctzll(kept_blocked)])
            worker->signals.awaited &= ~(kept_blocked & -kept_blocked);
    task_release_identity(self);
}
