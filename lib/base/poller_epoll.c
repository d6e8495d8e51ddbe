/* A reactor is an edge-triggered epoll with an eventfd in it, the doorbell. Until it is opened it
 * has neither, and its owner sleeps on a futex, so that a thousand spares take no descriptors.
 *
 * No epoll is ever put into another. That would cost every event a second callback and every
 * registration a lock that the whole system shares. A thread that waits for several uses ppoll. */
#include "base/poller.h"

#include "base/futex.h"
#include "base/internal_fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/sanitizer.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

_Static_assert(EPOLLIN == POLLIN && EPOLLOUT == POLLOUT && EPOLLPRI == POLLPRI &&
                   EPOLLERR == POLLERR && EPOLLHUP == POLLHUP && EPOLLRDHUP == POLLRDHUP,
               "events pass between epoll and poll unchanged");

enum { INTERRUPT = -1 }; /* in place of a descriptor's number */

enum { QUIET, ASLEEP, RUNG };

struct reactor {
    struct internal_fd epoll;
    struct internal_fd doorbell; /* each write is an edge, so it is never read */
    struct internal_fd alarm;    /* a timerfd, if it is wanted; likewise */
    void *user_data;
    _Atomic int registered;
    _Atomic uint32_t futex; /* in place of the doorbell */
    _Atomic bool unopened;
    _Atomic bool lacks_pwait2;
    _Atomic bool expects_signals;
    _Atomic bool has_alarm;
    bool unattended;
    struct thread_lock opening;
};

static int control(struct reactor *reactor, int operation, int fd, uint32_t events, int token)
{
    struct epoll_event event = {.events = events | EPOLLET, .data.fd = token};
    struct held_number epoll = internal_fd_hold(&reactor->epoll);
    int error = (int)sys(SYS_epoll_ctl, epoll.fd, operation, fd, &event);
    internal_fd_release(&reactor->epoll, epoll);
    return error;
}

static bool is_unopened(struct reactor *reactor)
{
    /* Seq_cst: pairs with the store in cogo_poller_open. An interrupt that finds the reactor
     * unopened thus comes before the rings that follow the store. */
    return unlikely(atomic_load(&reactor->unopened));
}

int cogo_poller_create(struct reactor **created, bool unattended)
{
    struct reactor *reactor = cogo_alloc_aligned(sizeof *reactor);
    if (!reactor)
        return -ENOMEM;
    reactor->unattended = unattended;
    store_relaxed(&reactor->unopened, true);
    /* Valgrind 3.19 lacks it too, and would print a warning. */
    store_relaxed(&reactor->lacks_pwait2, cogo_under_valgrind());
    *created = reactor;
    return 0;
}

static void close_descriptors(struct reactor *reactor)
{
    cogo_internal_fd_close(&reactor->epoll);
    cogo_internal_fd_close(&reactor->doorbell);
}

static int open_descriptors(struct reactor *reactor)
{
    struct internal_fd *doorbell = &reactor->doorbell;
    if (internal_fd_glance(doorbell)) /* they have been reserved */
        return 0;
    int error =
        cogo_internal_fd_open(doorbell, sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK), NULL);
    if (!error)
        error =
            cogo_internal_fd_open(&reactor->epoll, sys(SYS_epoll_create1, EPOLL_CLOEXEC), doorbell);
    if (!error)
        error = control(reactor, EPOLL_CTL_ADD, internal_fd_glance(doorbell), EPOLLIN, INTERRUPT);
    if (error)
        close_descriptors(reactor);
    return error;
}

static void ring_futex(struct reactor *reactor)
{
    /* Seq_cst: pairs with the exchange in wait_unopened. */
    if (atomic_exchange(&reactor->futex, RUNG) == ASLEEP)
        futex_wake(&reactor->futex, 1);
}

int cogo_poller_open(struct reactor *reactor)
{
    if (!is_unopened(reactor))
        return 0;
    thread_lock(&reactor->opening);
    bool opens = is_unopened(reactor);
    int error = opens ? open_descriptors(reactor) : 0;
    if (opens && !error) {
        /* Seq_cst: see is_unopened. */
        atomic_store(&reactor->unopened, false);
        /* The owner may be on the futex, or an interrupt may have been left there. */
        ring_futex(reactor);
        cogo_internal_fd_ring(&reactor->doorbell);
    }
    thread_unlock(&reactor->opening);
    return error;
}

void cogo_poller_free(struct reactor *reactor)
{
    cogo_internal_fd_close(&reactor->alarm);
    close_descriptors(reactor);
    cogo_free(reactor);
}

bool cogo_poller_is_open(struct reactor *reactor)
{
    return !is_unopened(reactor);
}

bool cogo_poller_is_unattended(const struct reactor *reactor)
{
    return reactor->unattended;
}

void **cogo_poller_user_data(struct reactor *reactor)
{
    return &reactor->user_data;
}

int cogo_poller_register(struct reactor *reactor, int fd, enum registration how, uint32_t interest,
                         bool known)
{
    int operation = how == REGISTER_NEW ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    int error = cogo_poller_open(reactor);
    if (!error)
        error = control(reactor, operation, fd, interest, fd);
    /* Release: pairs with cogo_poller_is_used, whose caller goes on to use the epoll. */
    if (!error && !known)
        atomic_fetch_add_explicit(&reactor->registered, 1, memory_order_release);
    return error;
}

void cogo_poller_remove(struct reactor *reactor, int fd)
{
    control(reactor, EPOLL_CTL_DEL, fd, 0, fd);
    atomic_fetch_sub_explicit(&reactor->registered, 1, memory_order_relaxed);
}

bool cogo_poller_is_used(struct reactor *reactor)
{
    /* Acquire: pairs with cogo_poller_register. */
    return atomic_load_explicit(&reactor->registered, memory_order_acquire);
}

void cogo_poller_expect_signals(struct reactor *reactor)
{
    store_relaxed(&reactor->expects_signals, true);
}

static void wait_unopened(struct reactor *reactor, int64_t deadline)
{
    uint32_t quiet = QUIET;
    if (deadline > 0 && atomic_compare_exchange_strong(&reactor->futex, &quiet, ASLEEP))
        futex_wait(&reactor->futex, ASLEEP, deadline);
    /* Seq_cst: pairs with ring_futex. */
    atomic_exchange(&reactor->futex, QUIET);
}

/* Before Linux 5.11 only ppoll has a timeout finer than a millisecond. */
static long wait_without_pwait2(int epoll, struct timespec *timeout, struct epoll_event *events)
{
    struct pollfd watched = {.fd = epoll, .events = POLLIN};
    if (sys(SYS_ppoll, &watched, 1, timeout) <= 0)
        return 0;
    return sys(SYS_epoll_pwait, epoll, events, POLL_BATCH, 0);
}

static long collect(struct reactor *reactor, int epoll, int64_t deadline,
                    struct epoll_event *events)
{
    if (deadline <= 0 || deadline == NEVER)
        return sys(SYS_epoll_pwait, epoll, events, POLL_BATCH, deadline > 0 ? -1 : 0);
    struct timespec left;
    time_left(deadline, &left);
    if (!load_relaxed(&reactor->lacks_pwait2)) {
        long count = sys(SYS_epoll_pwait2, epoll, events, POLL_BATCH, &left);
        if (count != -ENOSYS && count != -EPERM)
            return count;
        store_relaxed(&reactor->lacks_pwait2, true);
    }
    return wait_without_pwait2(epoll, &left, events);
}

void cogo_poller_wait(struct reactor *reactor, int64_t deadline, struct poll_batch *batch)
{
    batch->count = 0;
    batch->interrupted = false;
    if (is_unopened(reactor)) {
        wait_unopened(reactor, deadline);
        return;
    }
    struct epoll_event events[POLL_BATCH];
    struct held_number epoll = internal_fd_hold(&reactor->epoll);
    long count = collect(reactor, epoll.fd, deadline, events);
    internal_fd_release(&reactor->epoll, epoll);
    if (count == -EBADF || count == -EINVAL)
        cogo_abort("the program has closed the runtime's epoll descriptor");
    struct poll_event *next = batch->events;
    for (const struct epoll_event *event = events; event < events + (count > 0 ? count : 0);
         event++) {
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the kernel has set it
        if (likely(event->data.fd >= 0))
            *next++ = (struct poll_event){event->data.fd, event->events};
        else
            batch->interrupted = true;
    }
    batch->count = (int)(next - batch->events);
}

/* A signalfd is ready only for the thread that the signal is for, so by polling another thread's
 * epoll we may have discarded such an event. Any signal in the process makes epoll look at all
 * signalfds again, so we send ourselves one and take it back. A thread's own signals are taken
 * before those for the process. */
static COLD void renew_signal_events(void)
{
    sigset_t urgent;
    sigset_t before;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    sys(SYS_rt_sigprocmask, SIG_BLOCK, &urgent, &before, KERNEL_SIGSET_SIZE);
    if (!sys(SYS_tgkill, sys(SYS_getpid), sys(SYS_gettid), SIGURG))
        sys(SYS_rt_sigtimedwait, &urgent, NULL, &(struct timespec){0}, KERNEL_SIGSET_SIZE);
    sys(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, KERNEL_SIGSET_SIZE);
}

void cogo_poller_wait_any(struct reactor *reactor, struct poll_set *others, int64_t deadline,
                          struct poll_batch *batch)
{
    struct pollfd watched[POLL_SET + 1];
    struct timespec left;
    struct held_number epoll = internal_fd_hold(&reactor->epoll);
    watched[others->count] = (struct pollfd){.fd = epoll.fd, .events = POLLIN};
    for (int i = 0; i < others->count; i++)
        watched[i] = (struct pollfd){internal_fd_glance(&others->reactors[i]->epoll), POLLIN, 0};
    long ready = sys(SYS_ppoll, watched, others->count + 1, time_left(deadline, &left));
    internal_fd_release(&reactor->epoll, epoll);
    /* The kernel refuses more descriptors than RLIMIT_NOFILE, which a sandbox may have set to 0. */
    if (ready < 0 && ready != -EINTR) {
        others->count = 0;
        cogo_poller_wait(reactor, deadline, batch);
        return;
    }

    bool signals = false;
    for (int i = 0; i < others->count; i++) {
        others->ready[i] = watched[i].revents;
        signals |= load_relaxed(&others->reactors[i]->expects_signals);
    }
    if (signals)
        renew_signal_events();
    batch->count = 0;
    batch->interrupted = false;
    if (watched[others->count].revents)
        cogo_poller_wait(reactor, 0, batch);
}

void cogo_poller_steal(struct reactor *reactor, struct poll_batch *batch)
{
    cogo_poller_wait(reactor, 0, batch);
    if (load_relaxed(&reactor->expects_signals))
        renew_signal_events();
}

void cogo_poller_interrupt(struct reactor *reactor)
{
    if (is_unopened(reactor))
        ring_futex(reactor);
    else
        cogo_internal_fd_ring(&reactor->doorbell);
}

static int open_timer(struct reactor *reactor)
{
    struct internal_fd *alarm = &reactor->alarm;
    if (internal_fd_glance(alarm))
        return 0;
    int error = cogo_internal_fd_open(
        alarm, sys(SYS_timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), NULL);
    return error ? error
                 : control(reactor, EPOLL_CTL_ADD, internal_fd_glance(alarm), EPOLLIN, INTERRUPT);
}

/* No other thread uses a descriptor before `unopened` or `has_alarm` has told it of that. */
int cogo_poller_reserve(struct reactor *reactor)
{
    thread_lock(&reactor->opening);
    int error = open_descriptors(reactor);
    if (!error)
        error = open_timer(reactor);
    thread_unlock(&reactor->opening);
    if (error)
        cogo_poller_unreserve(reactor);
    return error;
}

void cogo_poller_unreserve(struct reactor *reactor)
{
    thread_lock(&reactor->opening);
    if (!load_relaxed(&reactor->has_alarm))
        cogo_internal_fd_close(&reactor->alarm);
    if (is_unopened(reactor))
        close_descriptors(reactor);
    thread_unlock(&reactor->opening);
}

int cogo_poller_open_alarm(struct reactor *reactor)
{
    int error = cogo_poller_reserve(reactor);
    if (!error)
        error = cogo_poller_open(reactor);
    /* Release: pairs with cogo_poller_has_alarm. */
    if (!error)
        atomic_store_explicit(&reactor->has_alarm, true, memory_order_release);
    return error;
}

bool cogo_poller_has_alarm(struct reactor *reactor)
{
    /* Acquire: pairs with cogo_poller_open_alarm. */
    return atomic_load_explicit(&reactor->has_alarm, memory_order_acquire);
}

void cogo_poller_set_alarm(struct reactor *reactor, int64_t delay)
{
    struct held_number alarm = internal_fd_hold(&reactor->alarm);
    sys(SYS_timerfd_settime, alarm.fd, 0, &(struct itimerspec){.it_value = to_timespec(delay)});
    internal_fd_release(&reactor->alarm, alarm);
}
