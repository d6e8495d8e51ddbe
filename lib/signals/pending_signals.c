#include "signals/pending_signals.h"

#include "sched/task_identity.h"
#include "sched/wait.h"
#include "signals/signal_mask.h"
#include "signals/signal_queue.h"

/* Guards each identity's queue and listener, and the changes to its pending_signals. */
static struct thread_lock lock;

/* The kernel thread that is to take the signal now, or 0 if it has to wait in the identity. */
static int taker(struct identity *identity, int number)
{
    uint64_t blocked = workers_mask() ^ atomic_load(&identity->mask_difference);
    if ((blocked | identity->awaited_signals) & signal_bit(number))
        return 0;
    struct executor *executor = cogo_identity_executor(identity);
    return executor ? executor_thread_id(executor) : 0;
}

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

int cogo_identity_signal(struct identity *identity, int number, const union sigval *value)
{
    siginfo_t info = cogo_signal_from_here(number, value);
    uint64_t mask = masked_lock(&lock);
    /* Seq_cst: we mark the signal and then read the mask, while the task stores its mask and then
     * reads the marks. See also pending_signals_came_early. */
    atomic_fetch_or(&identity->pending_signals, signal_bit(number));
    int thread = taker(identity, number);
    bool fits = thread || cogo_signal_queue_add(&identity->signal_queue, &info);
    if (identity->awaited_signals & signal_bit(number) && wait_claim(identity->listener, 0))
        cogo_wait_wake_from_anywhere(identity->listener, true);
    unlock(identity, mask);
    return thread ? send_to(thread, &info) : fits ? 0 : -EAGAIN;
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
}
