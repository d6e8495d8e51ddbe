#include "signals/signal_router.h"

#include "base/futex.h"
#include "base/internal_fd.h"
#include "base/thread.h"
#include "sched/operations.h"
#include "signals/own_signals.h"
#include "signals/pending_signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

_Atomic uint64_t cogo_unclaimed_signals;

static struct router {
    struct thread_lock lock; /* for starting */
    _Atomic bool is_open, stopping;
    bool has_thread;
    pthread_t thread;
    struct internal_fd doorbell, pending;
    _Atomic int admitters[KERNEL_SIGNALS];
} router;

void cogo_router_ring(void)
{
    cogo_internal_fd_ring(&router.doorbell);
}

void cogo_router_count(uint64_t admitted, int change)
{
    /* Seq_cst: see router_offer. */
    for (uint64_t each = admitted; each; each &= each - 1)
        atomic_fetch_add(&router.admitters[__builtin_ctzll(each)], change);
    if (change > 0)
        router_offer(admitted);
}

/* The handler returns to the mask that blocks everything. A plain change of mask would also let in
 * a signal that is sent meanwhile, when no task may admit it any more. */
static void let_in_once(int number)
{
    uint64_t others = kernel_mask(SIG_BLOCK, 0) & ~signal_bit(number);
    sys(SYS_ppoll, NULL, 0, &(struct timespec){0}, &others, sizeof others);
}

static enum routing route(int number)
{
    enum routing routing = cogo_own_signals_route(number);
    if (routing != NO_TAKER || !atomic_load(&router.admitters[number - 1]))
        return routing;
    let_in_once(number);
    return ROUTED;
}

/* No event says that a busy task has taken its signal, or has blocked it just too soon. */
static void await_news(uint64_t ignored, bool a_taker_is_busy)
{
    uint64_t watched = ~ignored;
    struct held_number doorbell = internal_fd_hold(&router.doorbell);
    struct held_number pending = internal_fd_hold(&router.pending);
    struct pollfd both[] = {{doorbell.fd, POLLIN, 0}, {pending.fd, POLLIN, 0}};
    struct timespec soon = to_timespec(MILLISECOND);
    uint64_t rings;
    sys(SYS_signalfd4, pending.fd, &watched, sizeof watched, 0);
    sys(SYS_ppoll, both, ARRAY_LENGTH(both), a_taker_is_busy ? &soon : NULL);
    if (both[0].revents)
        sys(SYS_read, doorbell.fd, &rings, sizeof rings);
    internal_fd_release(&router.pending, pending);
    internal_fd_release(&router.doorbell, doorbell);
}

void cogo_router_run(void)
{
    while (!load_relaxed(&router.stopping)) {
        for (int number; (number = cogo_pending_signal_for_router());)
            let_in_once(number);
        uint64_t pending = kernel_pending();
        uint64_t outcomes[NO_TAKER + 1] = {0};
        /* Seq_cst: see router_offer. */
        atomic_store(&cogo_unclaimed_signals, pending);
        for (; pending; pending &= pending - 1)
            outcomes[route(__builtin_ctzll(pending) + 1)] |= pending & -pending;
        atomic_store(&cogo_unclaimed_signals, outcomes[NO_TAKER]);
        await_news(outcomes[NO_TAKER] | outcomes[TAKER_IS_BUSY], outcomes[TAKER_IS_BUSY]);
    }
}

static void *router_main(void *unused)
{
    cogo_thread_name("cogo-signals");
    cogo_router_run();
    return unused;
}

static void close_descriptors(void)
{
    cogo_internal_fd_close(&router.pending);
    cogo_internal_fd_close(&router.doorbell);
}

static int open_router(bool with_thread)
{
    uint64_t none = 0;
    int error = cogo_internal_fd_open(
        &router.doorbell, sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK), &router.doorbell);
    if (!error)
        error = cogo_internal_fd_open(&router.pending,
                                      sys(SYS_signalfd4, -1, &none, sizeof none, SFD_CLOEXEC),
                                      &router.doorbell);
    if (!error && with_thread) {
        switching_disable();
        error = cogo_thread_start(&router.thread, router_main, NULL);
        switching_enable();
    }
    if (error)
        close_descriptors();
    router.has_thread = with_thread && !error;
    /* Release: pairs with cogo_router_need. */
    atomic_store_explicit(&router.is_open, !error, memory_order_release);
    return error;
}

int cogo_router_open(void)
{
    return open_router(false);
}

int cogo_router_need(void)
{
    if (atomic_load_explicit(&router.is_open, memory_order_acquire))
        return 0;
    thread_lock(&router.lock);
    int error = load_relaxed(&router.is_open) ? 0 : open_router(true);
    thread_unlock(&router.lock);
    return error;
}

void cogo_router_stop(void)
{
    if (!router.has_thread)
        return;
    /* Relaxed: the system calls on the doorbell order it. */
    store_relaxed(&router.stopping, true);
    cogo_router_ring();
    pthread_join(router.thread, NULL);
    close_descriptors();
    cogo_router_forget();
}

void cogo_router_forget(void)
{
    if (internal_fd_glance(&router.doorbell)) {
        sys(SYS_close, internal_fd_glance(&router.doorbell));
        sys(SYS_close, internal_fd_glance(&router.pending));
    }
    router = (struct router){0};
    store_relaxed(&cogo_unclaimed_signals, 0);
}
