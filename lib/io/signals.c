/* Subscriptions to signals.
 *
 * A signal reaches a handler, on whichever thread does not block it, or stays pending if all do and
 * is then read from a signalfd by a waiter. Either way it is announced: each subscription that
 * wants it gets a bit set and then its doorbell rung. A waiter clears the doorbell and then takes a
 * bit, so no bit is ever left without a ring. An epoll joins the two descriptors into one.
 *
 * Announcers take no lock. They count themselves in, and a subscription that has been unlinked is
 * freed only once the count has been seen at zero. */
#include "base/futex.h"
#include "base/internal_fd.h"
#include "base/memory.h"
#include "base/thread.h"
#include "io/lifetime.h"
#include "io/retry.h"

#include <cogo/io.h>
#include <cogo/process.h>

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

/* sigaction beneath any wrapper. ThreadSanitizer's would put off the handler until the thread next
 * calls libc, which an idle worker never does. It also saves and restores a wrapper as it is. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *before);

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

struct co_signals {
    _Atomic(co_signals *) next;
    uint64_t wanted;
    _Atomic uint64_t arrived;
    _Atomic int last_taken;
    struct internal_fd doorbell, blocked;
    int either;
    uint8_t epoch; /* cogo_fork_epoch when it was opened */
};

/* Every access to `first`, `next` and `announcers` is seq_cst: an announcer counts itself in and
 * then reads the list, while a closer changes the list and then reads the count. */
static struct catcher {
    struct thread_lock lock; /* for changes to the list, and guards `subscribers` and `before` */
    _Atomic(co_signals *) first;
    _Atomic int announcers;
    _Atomic long process;
    int subscribers[NSIG];
    struct sigaction before[NSIG];
} catcher;

/* Inlined, so that sanitizers see it in a waiter and not in the handler. */
ALWAYS_INLINE void announce(int number)
{
    atomic_fetch_add(&catcher.announcers, 1);
    for (co_signals *each = atomic_load(&catcher.first); each; each = atomic_load(&each->next)) {
        if (!(each->wanted & SIGNAL_BIT(number)))
            continue;
        /* Relaxed: the system calls on the doorbell order it. */
        atomic_fetch_or_explicit(&each->arrived, SIGNAL_BIT(number), memory_order_relaxed);
        cogo_internal_fd_ring(&each->doorbell);
    }
    atomic_fetch_sub(&catcher.announcers, 1);
}

/* It may interrupt a sanitizer's own code. */
UNSANITIZED static void on_signal(int number)
{
    long process = sys(SYS_getpid);
    if (process == load_relaxed(&catcher.process)) {
        announce(number);
        return;
    }
    /* A child of vfork, or of fork before its handlers have run. */
    __sigaction(number, &catcher.before[number], NULL);
    sys(SYS_kill, process, number);
}

static void catch_signal(int number)
{
    /* Read apart, as the handler may need it before the call that installs it has returned. */
    __sigaction(number, NULL, &catcher.before[number]);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    /* Another handler on top of this one might jump away, and leave it counted in. */
    sigfillset(&action.sa_mask);
    __sigaction(number, &action, NULL);
}

/* A handler that the program has installed since then stays. */
static void release_signal(int number)
{
    struct sigaction present;
    __sigaction(number, NULL, &present);
    if (present.sa_handler == on_signal)
        __sigaction(number, &catcher.before[number], NULL);
}

static void subscribe(co_signals *signals)
{
    thread_lock(&catcher.lock);
    store_relaxed(&catcher.process, sys(SYS_getpid));
    atomic_store(&signals->next, atomic_load(&catcher.first));
    atomic_store(&catcher.first, signals);
    for (int number = 1; number < NSIG; number++)
        if (signals->wanted & SIGNAL_BIT(number) && !catcher.subscribers[number]++)
            catch_signal(number);
    thread_unlock(&catcher.lock);
}

static void unsubscribe(co_signals *signals)
{
    thread_lock(&catcher.lock);
    for (int number = 1; number < NSIG; number++)
        if (signals->wanted & SIGNAL_BIT(number) && !--catcher.subscribers[number])
            release_signal(number);
    _Atomic(co_signals *) *link = &catcher.first;
    while (atomic_load(link) != signals)
        link = &atomic_load(link)->next;
    atomic_store(link, atomic_load(&signals->next));
    thread_unlock(&catcher.lock);
    for (unsigned attempts = 0; atomic_load(&catcher.announcers);)
        cogo_backoff(&attempts);
}

static bool can_be_awaited(int number)
{
    static const uint64_t refused = SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP) |
                                    SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) |
                                    SIGNAL_BIT(SIGILL);
    /* libc keeps the first few real-time signals for itself. */
    if (number >= __SIGRTMIN)
        return number >= SIGRTMIN && number <= SIGRTMAX;
    return number > 0 && !(refused & SIGNAL_BIT(number));
}

static int open_descriptors(co_signals *signals)
{
    int doorbell = cogo_internal_fd_open(&signals->doorbell,
                                         sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK), NULL);
    int blocked = cogo_internal_fd_open(&signals->blocked,
                                        sys(SYS_signalfd4, -1, &signals->wanted,
                                            sizeof signals->wanted, SFD_CLOEXEC | SFD_NONBLOCK),
                                        NULL);
    signals->either = cogo_move_off_stdio(sys(SYS_epoll_create1, EPOLL_CLOEXEC));
    long error = earlier(signals->either, earlier(doorbell, blocked));
    struct epoll_event event = {.events = EPOLLIN};
    if (error >= 0)
        error = sys(SYS_epoll_ctl, signals->either, EPOLL_CTL_ADD,
                    internal_fd_glance(&signals->doorbell), &event);
    if (!error)
        error = sys(SYS_epoll_ctl, signals->either, EPOLL_CTL_ADD,
                    internal_fd_glance(&signals->blocked), &event);
    if (!error)
        cogo_descriptor_created(signals->either, KIND_STREAM);
    return (int)error;
}

static void free_subscription(co_signals *signals)
{
    co_close(signals->either);
    cogo_internal_fd_close(&signals->blocked);
    cogo_internal_fd_close(&signals->doorbell);
    cogo_free(signals);
}

int co_signals_open(co_signals **signals, const int *numbers, size_t count)
{
    if (!signals || !numbers || !count)
        return -EINVAL;
    uint64_t wanted = 0;
    for (size_t i = 0; i < count; i++) {
        if (!can_be_awaited(numbers[i]))
            return -EINVAL;
        wanted |= SIGNAL_BIT(numbers[i]);
    }
    co_signals *opened = cogo_alloc(sizeof *opened);
    if (!opened)
        return -ENOMEM;
    *opened = (co_signals){.wanted = wanted, .epoch = cogo_fork_epoch};
    int error = open_descriptors(opened);
    if (error) {
        free_subscription(opened);
        return error;
    }
    subscribe(opened);
    *signals = opened;
    return 0;
}

void co_signals_close(co_signals *signals)
{
    if (!signals)
        return;
    if (signals->epoch == cogo_fork_epoch)
        unsubscribe(signals);
    free_subscription(signals);
}

int co_signals_fd(const co_signals *signals)
{
    return signals ? signals->either : -EINVAL;
}

/* Numbers take turns, so that a storm of one cannot hide another. */
static long attempt_take(struct io_call *call, void *arg)
{
    (void)call;
    co_signals *signals = arg;
    struct signalfd_siginfo info = {0};
    while (cogo_internal_fd_read(&signals->blocked, &info, sizeof info) > 0)
        announce((int)info.ssi_signo);
    uint64_t rings;
    cogo_internal_fd_read(&signals->doorbell, &rings, sizeof rings);

    for (int i = 0, last = load_relaxed(&signals->last_taken); i < NSIG - 1; i++) {
        int number = (last + i) % (NSIG - 1) + 1;
        uint64_t bit = SIGNAL_BIT(number);
        if (!(load_relaxed(&signals->arrived) & bit))
            continue;
        uint64_t had = atomic_fetch_and_explicit(&signals->arrived, ~bit, memory_order_relaxed);
        if (!(had & bit))
            continue;
        store_relaxed(&signals->last_taken, number);
        if (had != bit)
            cogo_internal_fd_ring(&signals->doorbell);
        return number;
    }
    return -EAGAIN;
}

int co_signals_wait(co_signals *signals, co_deadline deadline)
{
    if (!signals || signals->epoch != cogo_fork_epoch)
        return -EINVAL;
    struct io_call call;
    int error = cogo_io_begin(&call, signals->either, READING, deadline);
    call.reason = WAIT_SIGNAL;
    return error ? error : (int)cogo_io_retry(&call, attempt_take, signals);
}

static void before_fork(void)
{
    thread_lock(&catcher.lock);
}

static void after_fork_in_parent(void)
{
    thread_unlock(&catcher.lock);
}

static void after_fork_in_child(void)
{
    for (int number = 1; number < NSIG; number++) {
        if (catcher.subscribers[number])
            release_signal(number);
        catcher.subscribers[number] = 0;
    }
    atomic_store(&catcher.first, NULL);
    atomic_store(&catcher.announcers, 0);
    thread_unlock(&catcher.lock);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
