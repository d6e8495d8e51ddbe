#include "signals/signal_queue.h"

#include "signals/signal_mask.h"

#include <sys/mman.h>

enum { BATCH = 480, LONGEST_QUEUE = 16384 };

/* A queue is sorted by number. */
struct queued_signal {
    struct queued_signal *next;
    siginfo_t info;
};

static struct thread_lock pool_lock;
static struct queued_signal *unused;

static bool refill(void)
{
    long address = sys(SYS_mmap, NULL, BATCH * sizeof *unused, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address < 0)
        return false;
    unused = (struct queued_signal *)address;
    for (int i = 1; i < BATCH; i++)
        unused[i - 1].next = &unused[i];
    return true;
}

static struct queued_signal *take_unused(void)
{
    thread_lock(&pool_lock);
    struct queued_signal *taken = unused || refill() ? unused : NULL;
    if (taken)
        unused = taken->next;
    thread_unlock(&pool_lock);
    return taken;
}

bool cogo_signal_queue_add(struct queued_signal **queue, const siginfo_t *info)
{
    int ahead = 0;
    for (; *queue && (*queue)->info.si_signo <= info->si_signo; queue = &(*queue)->next, ahead++)
        if ((*queue)->info.si_signo == info->si_signo && info->si_signo < __SIGRTMIN)
            return true;
    struct queued_signal *added = ahead < LONGEST_QUEUE ? take_unused() : NULL;
    if (!added)
        return false;
    *added = (struct queued_signal){*queue, *info};
    *queue = added;
    return true;
}

int cogo_signal_queue_take(struct queued_signal **queue, uint64_t set, siginfo_t *info)
{
    while (*queue && !(set & signal_bit((*queue)->info.si_signo)))
        queue = &(*queue)->next;
    struct queued_signal *taken = *queue;
    if (!taken)
        return 0;
    *info = taken->info;
    *queue = taken->next;
    thread_lock(&pool_lock);
    taken->next = unused;
    unused = taken;
    thread_unlock(&pool_lock);
    return info->si_signo;
}

uint64_t cogo_signal_queue_numbers(const struct queued_signal *queue)
{
    uint64_t numbers = 0;
    for (; queue; queue = queue->next)
        numbers |= signal_bit(queue->info.si_signo);
    return numbers;
}

void cogo_signal_queues_forget(void)
{
    pool_lock = (struct thread_lock){0};
    unused = NULL;
}
