#include "hooks/readiness.h"

#include "base/memory.h"
#include "base/sys.h"
#include "base/thread.h"
#include "io/lifetime.h"
#include "io/sanitizer.h"

#include <cogo/io.h>

#include <sys/signalfd.h>

/* With more descriptors than this it is cheaper to look twice than to watch them in vain. */
enum { FEW = 8 };

/* Some event loops, such as Asio's, ignore a failed wait and wait again. They would spin for ever
 * without seeing an event, so after this many failures one wait is real, for a short time. A caller
 * that heeds failures never gets that far. */
enum { REFUSALS_BEFORE_GRACE = 16 };
#define GRACE (10 * MILLISECOND)

/* The waiters' data is the descriptor's place in the call, or NULL for the signalfd. */
struct watching {
    struct watch *watches;
    struct cogo_waiter *waiters;
    size_t count;
    struct watch *signals; /* the last watch, or NULL */
};

long cogo_look_by_polling(struct readiness *readiness)
{
    if (!readiness->count && !readiness->mask)
        return 0;
    struct timespec zero = {0};
    return sys(SYS_ppoll, readiness->descriptors, readiness->count, &zero, readiness->mask,
               KERNEL_SIGSET_SIZE);
}

static long look(struct readiness *readiness)
{
    long result;
    do
        result = readiness->look(readiness);
    while (result == -EINTR && !readiness->mask);
    if (sanitizer_active() && result > 0)
        cogo_io_note_readiness();
    return result;
}

static uint32_t epoll_events(int events)
{
    return (events & (POLLIN | POLLRDNORM | POLLRDBAND) ? EPOLLIN : 0) |
           (events & (POLLOUT | POLLWRNORM | POLLWRBAND) ? EPOLLOUT : 0) |
           (uint32_t)(events & (POLLPRI | POLLRDHUP));
}

static int add_watch(struct watching *watching, int fd, int events, struct pollfd *place)
{
    struct watch *watch = &watching->watches[watching->count];
    int error = watch_open(watch, fd, epoll_events(events));
    if (error)
        return error;
    watch->waiter = &watching->waiters[watching->count++];
    *watch->waiter = (struct cogo_waiter){.data = place};
    return 0;
}

/* Returns false if no signal can end the wait. */
static bool find_signals(const struct readiness *readiness, sigset_t *set)
{
    if (readiness->signals)
        *set = *readiness->signals;
    if (!readiness->mask)
        return readiness->signals;
    sigemptyset(set);
    pthread_sigmask(SIG_BLOCK, NULL, set);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(readiness->mask, number) == 1 && sigismember(set, number) == 1)
            sigdelset(set, number);
    return !sigisemptyset(set);
}

static int watch_signals(struct watching *watching, const sigset_t *set)
{
    int fd = cogo_move_off_stdio(sys(SYS_signalfd4, -1, set, KERNEL_SIGSET_SIZE, SFD_CLOEXEC));
    if (fd < 0)
        return fd;
    cogo_descriptor_created(fd, KIND_UNKNOWN);
    int error = add_watch(watching, fd, POLLIN, NULL);
    if (error) {
        co_close(fd);
        return error;
    }
    watching->signals = &watching->watches[watching->count - 1];
    /* No other thread sees the signals that are for this one. */
    watching->signals->on_own_thread = true;
    return 0;
}

static bool mark_closed(const struct watching *watching)
{
    bool any = false;
    for (struct watch *watch = watching->watches; watch < watching->watches + watching->count;
         watch++) {
        struct pollfd *place = watch->waiter->data;
        if (place && watch_is_closed(watch)) {
            place->revents = POLLNVAL;
            any = true;
        }
    }
    return any;
}

static long sample_and_look(struct readiness *readiness, struct watching *watching)
{
    for (size_t i = 0; i < watching->count; i++)
        watch_sample(&watching->watches[i]);
    if (!readiness->takes_events) {
        long result = look(readiness);
        return mark_closed(watching) ? -EBADF : result;
    }
    struct watch *source = watching->watches;
    if (!watching->count || source == watching->signals ||
        !descriptor_enter(source->entry, source->generation))
        return -EBADF;
    long result = look(readiness);
    descriptor_leave(source->entry);
    return result;
}

static long watch_and_look(co_task *self, struct readiness *readiness, struct watching *watching,
                           int64_t wanted, bool interruptible)
{
    sigset_t set;
    bool needs_signals = find_signals(readiness, &set);
    int64_t deadline = interruptible ? wait_deadline(self, (co_deadline){wanted}) : wanted;
    for (bool vanished = false;;) {
        long result = sample_and_look(readiness, watching);
        if (result)
            return result;
        if (deadline_has_passed(deadline))
            return deadline == wanted ? 0 : -ETIMEDOUT;
        /* A program that closes every descriptor closes the signalfd too. */
        if (watching->signals && (vanished || watch_is_closed(watching->signals))) {
            watching->signals = NULL;
            watching->count--;
        }
        if (needs_signals && !watching->signals) {
            result = watch_signals(watching, &set);
        } else {
            wait_begin(self,
                       readiness->signals ? WAIT_SIGNAL
                       : readiness->count ? WAIT_POLL
                                          : WAIT_SLEEP,
                       NULL, interruptible);
            result = cogo_watch_park(self, watching->watches, watching->count, deadline);
        }
        /* A descriptor was closed unseen. It is the signalfd unless the next look reports one. */
        vanished = result == -EBADF;
        if (result < 0 && result != -ETIMEDOUT && result != -EBADF)
            return result;
    }
}

static COLD long handle_interruption(co_task *self, struct readiness *readiness,
                                     struct watching *watching, int64_t deadline, long error)
{
    if (cogo_interruption_breaks(self, readiness->caller)) {
        size_t count = watching->count - (watching->signals != NULL);
        enum poll_ending ending =
            readiness->takes_events ? POLL_GOES_ON : cogo_interrupt_poll(watching->watches, count);
        if (ending == POLL_GOES_ON)
            return watch_and_look(self, readiness, watching, deadline, false);
        long result = ending == POLL_REPORTS_BREAK ? sample_and_look(readiness, watching) : 0;
        if (result)
            return result;
    }
    if (task_count_refusal(self) % REFUSALS_BEFORE_GRACE != 0)
        return error;
    int64_t end = earlier(deadline, co_after(GRACE).ns);
    long result = watch_and_look(self, readiness, watching, end, false);
    return result || end == deadline ? result : error;
}

long cogo_await_readiness(co_task *self, struct readiness *readiness, int64_t deadline)
{
    readiness->caller = cogo_hook_caller;
    wait_spend_budget();
    bool refused = deadline > 0 && is_cancelled_at_once(self, readiness->caller);
    if (!refused && (deadline <= 0 || readiness->count > FEW)) {
        long result = look(readiness);
        if (result || deadline <= 0)
            return result;
    }
    size_t room = readiness->count + 1;
    struct watching watching = {
        .watches = cogo_alloc(room * (sizeof(struct watch) + sizeof(struct cogo_waiter)))};
    if (!watching.watches)
        return -ENOMEM;
    watching.waiters = (struct cogo_waiter *)(watching.watches + room);
    long result = 0;
    for (size_t i = 0; i < readiness->count && result != -ENOMEM; i++) {
        struct pollfd *place = &readiness->descriptors[i];
        result = add_watch(&watching, place->fd, place->events, place);
    }
    if (result != -ENOMEM)
        result = refused ? -ECANCELED : watch_and_look(self, readiness, &watching, deadline, true);
    if (unlikely(is_interruption(self, result)))
        result = handle_interruption(self, readiness, &watching, deadline, result);
    if (watching.signals && !watch_is_closed(watching.signals))
        co_close(watching.signals->entry->fd);
    cogo_free(watching.watches);
    return result;
}
