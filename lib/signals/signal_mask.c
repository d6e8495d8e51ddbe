#include "signals/signal_mask.h"

#include "base/memory.h"
#include "base/sys.h"
#include "sched/task_identity.h"
#include "signals/own_signals.h"
#include "signals/pending_signals.h"
#include "signals/signal_router.h"

struct pending_signal {
    struct pending_signal *next;
    siginfo_t info;
};

/* A task with a mask of its own holds its identity, so that a sender can find that mask. */
static void note_mask(struct executor *executor, co_task *self, uint64_t mask)
{
    bool own = mask != workers_mask() || signals_of(executor)->raised;
    struct identity *identity = executor_identity(executor);
    if (own && !signals_of(executor)->task_has_mask)
        task_hold_identity(self);
    else if (!own && signals_of(executor)->task_has_mask)
        task_release_identity(self);
    signals_of(executor)->task_has_mask = own;
    signals_of(executor)->task_mask = mask;
    if (!identity->is_home)
        atomic_store(&identity->mask_difference, mask ^ workers_mask());
}

/* The kernel's mask, less what is blocked only for other tasks that wait. */
static uint64_t as_task_sees(struct executor *executor, uint64_t mask)
{
    uint64_t known =
        signals_of(executor)->task_has_mask ? signals_of(executor)->task_mask : workers_mask();
    return mask & ~(signals_of(executor)->awaited & ~known);
}

static void raise_unblocked(struct identity *identity, uint64_t mask)
{
    while (cogo_pending_signal_raise(identity, ~mask))
        ;
}

uint64_t cogo_task_sigmask(co_task *self, int how, const uint64_t *set)
{
    struct executor *executor = current_executor();
    uint64_t given = set ? blockable(*set) : 0;
    uint64_t awaited = signals_of(executor)->awaited;
    how = set ? how : SIG_BLOCK;
    uint64_t before = as_task_sees(
        executor, kernel_mask(how, how == SIG_UNBLOCK ? given & ~awaited : given | awaited));
    if (!set)
        return before;
    note_mask(executor, self,
              how == SIG_BLOCK     ? before | given
              : how == SIG_UNBLOCK ? before & ~given
                                   : given);
    if (workers_mask() & ~signals_of(executor)->task_mask)
        cogo_router_need();
    if (how != SIG_BLOCK)
        raise_unblocked(executor_identity(executor), signals_of(executor)->task_mask);
    return before;
}

/* The mask that is noted cannot be the true one, which the next switch reads. */
void cogo_task_sigmask_changed(co_task *self)
{
    struct executor *executor = current_executor();
    if (!signals_of(executor)->task_has_mask)
        note_mask(executor, self, workers_mask() ^ signal_bit(SIGKILL));
}

void cogo_task_will_raise(co_task *self, int number)
{
    struct executor *executor = current_executor();
    uint64_t mask = cogo_task_sigmask(self, SIG_BLOCK, NULL);
    if (!(mask & signal_bit(number)))
        return;
    signals_of(executor)->raised |= signal_bit(number);
    note_mask(executor, self, mask);
}

static void make_pending(struct executor *executor, struct pending_signal *list)
{
    for (struct pending_signal *next; list; list = next) {
        next = list->next;
        sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), executor_thread_id(executor),
            list->info.si_signo, &list->info);
        cogo_free(list);
    }
}

/* Appends the signals of one number that are pending for this thread, but none of the process's.
 * The kernel gives a thread's signals first, so a marker shows where they end. Unless it is a
 * real-time signal, the marker merges with one that is there. */
static struct pending_signal **take_raised(struct executor *executor, int number,
                                           struct pending_signal **end)
{
    siginfo_t marker = cogo_signal_from_here(number, &(union sigval){.sival_ptr = &marker});
    if (sys(SYS_rt_tgsigqueueinfo, marker.si_pid, executor_thread_id(executor), number, &marker))
        return end;
    for (siginfo_t info; kernel_take(signal_bit(number), &info);) {
        if (info.si_code == SI_QUEUE && info.si_value.sival_ptr == &marker)
            break;
        if ((*end = cogo_alloc(sizeof **end))) {
            **end = (struct pending_signal){.info = info};
            end = &(*end)->next;
        }
        if (number < SIGCANCEL)
            break;
    }
    return end;
}

static bool is_for_running_task(struct executor *executor, const siginfo_t *info)
{
    const struct identity *addressee = load_relaxed(&cogo_signal_addressees[info->si_signo - 1]);
    return signal_is_for_one_thread(info) &&
           (info->si_code != SI_TKILL || !addressee || addressee == executor_identity(executor));
}

/* Takes the signals that the task has raised, and those that were sent to it which the workers'
 * mask would let through. Any others are left for the next task that admits them. */
static struct pending_signal *take_pending(struct executor *executor)
{
    uint64_t set = kernel_pending();
    struct pending_signal *lists[2] = {0};
    struct pending_signal **ends[2] = {&lists[0], &lists[1]};
    for (uint64_t each = set & signals_of(executor)->raised; each; each &= each - 1)
        ends[true] = take_raised(executor, __builtin_ctzll(each) + 1, ends[true]);
    signals_of(executor)->raised = 0;
    set &= ~(workers_mask() | signals_of(executor)->awaited);
    for (struct pending_signal *signal; set && (signal = cogo_alloc(sizeof *signal));) {
        if (!kernel_take(set, &signal->info)) {
            cogo_free(signal);
            break;
        }
        bool own = is_for_running_task(executor, &signal->info);
        signal->next = NULL;
        *ends[own] = signal;
        ends[own] = &signal->next;
    }
    make_pending(executor, lists[false]);
    return lists[true];
}

static void suspend(struct executor *executor, struct suspended_signals *saved, const co_task *next)
{
    saved->own = signals_of(executor)->own;
    if (saved->own) {
        cogo_own_signals_suspend(executor, saved->own, next);
        return;
    }
    cogo_pending_signals_go_away(executor_identity(executor));
    saved->pending = take_pending(executor);
    saved->mask = as_task_sees(
        executor, kernel_mask(SIG_SETMASK, workers_mask() | signals_of(executor)->awaited));
    if (!executor_identity(executor)->is_home)
        atomic_store(&executor_identity(executor)->mask_difference, saved->mask ^ workers_mask());
    signals_of(executor)->task_has_mask = false;
    cogo_router_count(workers_mask() & ~saved->mask, 1);
}

static void resume(struct executor *executor, struct suspended_signals *saved)
{
    if (saved->own) {
        cogo_own_signals_resume(executor, saved->own);
        return;
    }
    cogo_router_count(workers_mask() & ~saved->mask, -1);
    signals_of(executor)->task_has_mask = true;
    kernel_mask(SIG_SETMASK, saved->mask | signals_of(executor)->awaited);
    /* Release: a sender that sees this finds the task's mask on the thread. */
    atomic_store_explicit(&executor_identity(executor)->is_away, false, memory_order_release);
    for (const struct pending_signal *each = saved->pending; each; each = each->next)
        signals_of(executor)->raised |= signal_bit(each->info.si_signo);
    make_pending(executor, saved->pending);
    note_mask(executor, running_task(executor), saved->mask);
}

static void discard(struct executor *executor, co_task *self)
{
    for (struct pending_signal *next, *each = take_pending(executor); each; each = next) {
        next = each->next;
        cogo_free(each);
    }
    cogo_pending_signals_drop(executor_identity(executor));
    kernel_mask(SIG_SETMASK, workers_mask() | signals_of(executor)->awaited);
    note_mask(executor, self, workers_mask());
}

const struct signal_keeper cogo_signal_keeper = {.suspend = suspend,
                                                 .resume = resume,
                                                 .discard = discard,
                                                 .drop_pending = cogo_pending_signals_drop,
                                                 .create = cogo_own_signals_new,
                                                 .grant = cogo_own_signals_grant};

struct signal_listening cogo_signal_wait_begin(co_task *self, uint64_t set)
{
    set = blockable(set);
    struct signal_listening listening = {.set = set};
    task_pin(self);
    struct executor *executor = current_executor();
    if (!executor || on_local_executor())
        return listening;
    task_hold_identity(self);
    struct executor_signals *signals = signals_of(executor);
    uint64_t kept = signals->task_has_mask ? set & signals->task_mask & ~workers_mask() : 0;
    signals->awaited |= listening.kept_blocked = kept;
    for (uint64_t each = kept; each; each &= each - 1)
        signals->waiters[__builtin_ctzll(each)]++;
    if (!self->identity->is_home)
        cogo_pending_signals_listen(listening.identity = self->identity, self, set);
    return listening;
}

void cogo_signal_wait_end(co_task *self, const struct signal_listening *listening)
{
    task_unpin(self);
    struct executor *executor = current_executor();
    if (!executor || on_local_executor())
        return;
    if (listening->identity)
        cogo_pending_signals_listen(listening->identity, NULL, 0);
    /* More signals may be pending on this thread, where the task's next wait has to look. */
    if (task_is_in_hook(self))
        task_pin_for_hook(self);
    for (uint64_t each = listening->kept_blocked; each; each &= each - 1)
        if (!--signals_of(executor)->waiters[__builtin_ctzll(each)])
            signals_of(executor)->awaited &= ~(each & -each);
    /* A signal that the task waited for without blocking it is handled as any other now. */
    if (listening->identity)
        raise_unblocked(listening->identity,
                        workers_mask() ^ load_relaxed(&listening->identity->mask_difference));
    task_release_identity(self);
}
