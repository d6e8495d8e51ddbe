#include "signals/pending_signals.h"

#include "sched/task_identity.h"
#include "sched/wait.h"
#include "signals/signal_mask.h"
#include "signals/signal_queue.h"
#include "signals/signal_router.h"

/* Guards each identity's queue and listener, and the changes to its pending_signals. */
static struct thread_lock lock;

_Atomic(const struct identity *) cogo_signal_addressees[KERNEL_SIGNALS];

/* Those that a parked task admits and the workers do not. Under the lock. */
static struct queued_signal *for_router;

static void unlock(struct identity *identity, uint64_t mask)
{
    atomic_store(&identity->pending_signals, cogo_signal_queue_numbers(identity->signal_queue));
    masked_unlock(&lock, mask);
}

static int send_to(int thread, const siginfo_t *info)
{
    long process = sys(SYS_getpid);
    return (int)(info->si_code == SI_TKILL
                     ? sys(SYS_tgkill, process, thread, info->si_signo)
                     : sys(SYS_rt_tgsigqueueinfo, process, thread, info->si_signo, info));
}

/* Under the lock. */
static int keep(struct identity *identity, const siginfo_t *info)
{
    if (!cogo_signal_queue_add(&identity->signal_queue, info))
        return -EAGAIN;
    if (identity->awaited_signals & signal_bit(info->si_signo) && wait_claim(identity->listener, 0))
        cogo_wait_wake_from_anywhere(identity->listener, true);
    return 0;
}

/* Under the lock, for a signal that the task admits. */
static int have_handled(struct identity *identity, const siginfo_t *info)
{
    struct executor *executor = cogo_identity_executor(identity);
    if (!executor)
        return keep(identity, info);
    store_relaxed(&cogo_signal_addressees[info->si_signo - 1], identity);
    if (!(workers_mask() & signal_bit(info->si_signo)) || !atomic_load(&identity->is_away))
        return send_to(executor_thread_id(executor), info);
    if (!cogo_signal_queue_add(&for_router, info))
        return -EAGAIN;
    cogo_router_ring();
    return 0;
}

int cogo_identity_signal(struct identity *identity, int number, const union sigval *value)
{
    siginfo_t info = cogo_signal_from_here(number, value);
    uint64_t mask = masked_lock(&lock);
    /* Seq_cst, all: we mark the signal and then read the mask and `is_away`, while the task stores
     * one of those and then reads the marks. See also pending_signals_came_early. */
    atomic_fetch_or(&identity->pending_signals, signal_bit(number));
    uint64_t blocked = workers_mask() ^ atomic_load(&identity->mask_difference);
    int error = (blocked | identity->awaited_signals) & signal_bit(number)
                    ? keep(identity, &info)
                    : have_handled(identity, &info);
    unlock(identity, mask);
    return error;
}

void cogo_pending_signals_go_away(struct identity *identity)
{
    /* Seq_cst, twice: see cogo_identity_signal. */
    atomic_store(&identity->is_away, true);
    if (atomic_load(&identity->pending_signals))
        masked_unlock(&lock, masked_lock(&lock));
}

int cogo_pending_signal_for_router(void)
{
    siginfo_t info;
    thread_lock(&lock);
    int number = cogo_signal_queue_take(&for_router, UINT64_MAX, &info);
    thread_unlock(&lock);
    if (number)
        send_to((int)sys(SYS_gettid), &info);
    return number;
}

int cogo_pending_signal_take(struct identity *identity, uint64_t set, siginfo_t *info)
{
    /* Seq_cst: see cogo_identity_signal. */
    if (!(atomic_load(&identity->pending_signals) & set))
        return 0;
    uint64_t mask = masked_lock(&lock);
    int number = cogo_signal_queue_take(&identity->signal_queue, set, info);
    unlock(identity, mask);
    return number;
}

int cogo_pending_signal_raise(struct identity *identity, uint64_t set)
{
    siginfo_t info;
    int number = cogo_pending_signal_take(identity, set, &info);
    if (number) {
        task_knows_its_thread(current_executor());
        send_to(executor_thread_id(current_executor()), &info);
    }
    return number;
}

void cogo_pending_signals_listen(struct identity *identity, co_task *self, uint64_t set)
{
    uint64_t mask = masked_lock(&lock);
    identity->listener = self;
    identity->awaited_signals = set;
    masked_unlock(&lock, mask);
}

void cogo_pending_signals_drop(struct identity *identity)
{
    for (siginfo_t info; cogo_pending_signal_take(identity, UINT64_MAX, &info);)
        ;
}

void cogo_pending_signals_forget(void)
{
    lock = (struct thread_lock){0};
    for_router = NULL;
}
