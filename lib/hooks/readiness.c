#include "hooks/readiness.h"

#include "base/memory.h"
#include "hooks/breaking.h"
#include "hooks/signal_fd.h"
#include "io/sanitizer.h"
#include "io/transfer.h"
#include "signals/own_signals.h"
#include "signals/pending_signals.h"

/* With more descriptors than this it is cheaper to look twice than to watch them in vain. */
enum { FEW = 8 };

/* Some event loops, such as Asio's, ignore a failed wait and wait again. They would spin for ever
 * without seeing an event, so after this many failures one wait is real, for a short time. A caller
 * that heeds failures never gets that far. */
enum { REFUSALS_BEFORE_GRACE = 16 };
#define GRACE (10 * MILLISECOND)

struct watching {
    /* The waiters' data is the descriptor's place in the call, unless the watch is exclusive. */
    struct watch_set *set;
    struct watch *signals;       /* the last watch, or NULL */
    struct signal_fd *signal_fd; /* which that one watches */
};

long cogo_look_by_polling(struct readiness *readiness)
{
    if (!readiness->count && !readiness->mask)
        return 0;
    return cogo_poll_now(readiness->descriptors, readiness->count, readiness->mask);
}

/* As the kernel does, it runs the handler once for each number that was sent to the task and that
 * the call's mask admits. None is left on the thread, where another task could take it. */
static long deliver_admitted(const struct readiness *readiness, long result)
{
    uint64_t left = readiness->listening.set;
    for (int number; (number = cogo_pending_signal_raise(readiness->listening.identity, left));) {
        left &= ~signal_bit(number);
        if (cogo_poll_now(NULL, 0, readiness->mask) == -EINTR)
            result = -EINTR;
    }
    return result;
}

static long look(struct readiness *readiness)
{
    long result;
    do
        result = readiness->look(readiness);
    while (result == -EINTR && !readiness->mask);
    if (unlikely(readiness->mask) && readiness->listening.identity && (!result || result == -EINTR))
        result = deliver_admitted(readiness, result);
    if (sanitizer_active() && result > 0)
        cogo_io_note_readiness();
    return result;
}

static int add_watch(struct watch_set *set, int fd, int events, struct pollfd *place)
{
    struct cogo_waiter *waiter;
    int error = cogo_watch_set_add(set, fd, events, &waiter);
    if (!error)
        waiter->data = place;
    return error;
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
    /* glibc 2.36's sigisemptyset overlooks the real-time signals. */
    return kernel_set(set);
}

static int watch_signals(co_task *self, struct watching *watching, const sigset_t *set)
{
    struct signal_fd *shared;
    int error = cogo_signal_fd_open(self, kernel_set(set), &shared);
    if (error)
        return error;
    error = add_watch(watching->set, shared->file.entry->fd, POLLIN, NULL);
    if (error) {
        cogo_signal_fd_release(shared, false);
        return error;
    }
    watching->signal_fd = shared;
    watching->signals = &watching->set->watches[watching->set->count - 1];
    watching->signals->generation = shared->file.generation;
    /* No other thread sees the signals that are for this one. */
    watching->signals->on_own_thread = true;
    watching->signals->is_exclusive = true;
    return 0;
}

static void unwatch_signals(co_task *self, struct watching *watching, bool vanished)
{
    watch_wake_next(self, watching->signals);
    cogo_signal_fd_release(watching->signal_fd, vanished);
    watching->signals = NULL;
    watching->set->count--;
}

static bool mark_closed(const struct watch_set *set)
{
    bool any = false;
    for (const struct watch *watch = set->watches; watch < set->watches + set->count; watch++) {
        struct pollfd *place = watch->waiter->data;
        if (!watch->is_exclusive && watch_is_closed(watch)) {
            place->revents = POLLNVAL;
            any = true;
        }
    }
    return any;
}

static long sample_and_look(struct readiness *readiness, struct watching *watching)
{
    watch_set_sample(watching->set);
    if (!readiness->takes_events) {
        long result = look(readiness);
        return mark_closed(watching->set) ? -EBADF : result;
    }
    struct watch *source = watching->set->watches;
    if (!watching->set->count || source == watching->signals ||
        !descriptor_enter(source->entry, source->generation))
        return -EBADF;
    long result = look(readiness);
    descriptor_leave(source->entry);
    return result;
}

/* Saves a poll the look that would find nothing, as io/transfer.h does a read. It takes samples. */
static bool is_known_idle(const struct readiness *readiness, struct watch_set *set)
{
    if (readiness->takes_events || !set->count || set->count != readiness->count)
        return false;
    for (struct watch *watch = set->watches; watch < set->watches + set->count; watch++) {
        watch_sample(watch);
        if (watch->events != EPOLLIN || !watch_is_known_empty(watch))
            return false;
    }
    return true;
}

static int park(co_task *self, const struct readiness *readiness, struct watch_set *set,
                int64_t deadline, bool interruptible)
{
    const struct signal_listening *listening = &readiness->listening;
    wait_begin(self,
               readiness->signals ? WAIT_SIGNAL
               : readiness->count ? WAIT_POLL
                                  : WAIT_SLEEP,
               NULL, interruptible);
    if (unlikely(listening->identity) &&
        pending_signals_came_early(listening->identity, listening->set))
        return cogo_wait_abandon(self, 0);
    return watch_set_park(self, set, deadline);
}

static long watch_and_look(co_task *self, struct readiness *readiness, struct watching *watching,
                           int64_t wanted, bool interruptible)
{
    sigset_t set;
    bool needs_signals = find_signals(readiness, &set);
    int64_t deadline = interruptible ? wait_deadline(self, (co_deadline){wanted}) : wanted;
    bool guesses = !needs_signals && is_known_idle(readiness, watching->set);
    for (bool vanished = false;; guesses = false) {
        long result = guesses ? 0 : sample_and_look(readiness, watching);
        if (result)
            return result;
        if (!guesses && deadline_has_passed(deadline))
            return deadline == wanted ? 0 : -ETIMEDOUT;
        /* A program that closes every descriptor closes the signalfd too. */
        if (watching->signals && (vanished || watch_is_closed(watching->signals)))
            unwatch_signals(self, watching, true);
        result = needs_signals && !watching->signals
                     ? watch_signals(self, watching, &set)
                     : park(self, readiness, watching->set, deadline, interruptible);
        /* A descriptor was closed unseen. It is the signalfd unless the next look reports one. */
        vanished = result == -EBADF;
        if (result < 0 && result != -ETIMEDOUT && result != -EBADF)
            return result;
    }
}

/* Waits on, uninterrupted, until `end`. Returns `error` if that brings neither a result nor the
 * call's own deadline. */
static long go_on(co_task *self, struct readiness *readiness, struct watching *watching,
                  int64_t deadline, int64_t end, long error)
{
    long result = end ? watch_and_look(self, readiness, watching, end, false) : 0;
    return result || end == deadline ? result : error;
}

static COLD long handle_interruption(co_task *self, struct readiness *readiness,
                                     struct watching *watching, int64_t deadline, long error)
{
    readiness->interrupted = true;
    enum caller caller = cogo_interrupted_caller(self);
    if (caller != CALLER_PROGRAM) {
        size_t count = watching->set->count - (watching->signals != NULL);
        enum breakage breakage = readiness->takes_events || caller == CALLER_UNFAILING
                                     ? ONLY_WAKE_UPS
                                     : cogo_break_polled(watching->set, count);
        if (breakage == ONLY_WAKE_UPS)
            return go_on(self, readiness, watching, deadline, cogo_eintr_moment(self, deadline),
                         -EINTR);
        /* A socket that has been broken is ready, and the library's next transfer finds out why. */
        long result = breakage == BROKE_SOMETHING ? sample_and_look(readiness, watching) : 0;
        if (result)
            return result;
    }
    bool may_be_event_loop = caller != CALLER_PROGRAM || readiness->takes_events;
    if (!may_be_event_loop || ++hooks_of(self)->refusals % REFUSALS_BEFORE_GRACE != 0)
        return error;
    return go_on(self, readiness, watching, deadline, earlier(deadline, co_after(GRACE).ns), error);
}

static long await(co_task *self, struct readiness *readiness, int64_t deadline)
{
    if (deadline <= 0) {
        wait_spend_budget();
        return look(readiness);
    }
    bool refused = hook_is_refused(self);
    long result = !refused && readiness->count > FEW ? look(readiness) : 0;
    if (result)
        return result;
    struct watching watching = {.set = cogo_watch_set_new(readiness->count + 1)};
    if (!watching.set)
        return -ENOMEM;
    for (size_t i = 0; i < readiness->count && result != -ENOMEM; i++) {
        struct pollfd *place = &readiness->descriptors[i];
        result = add_watch(watching.set, place->fd, place->events, place);
    }
    /* A look that takes an epoll's events leaves none for the others that wait for them. */
    struct watch *source =
        readiness->takes_events && watching.set->count ? watching.set->watches : NULL;
    if (source)
        source->is_exclusive = true;
    if (result != -ENOMEM)
        result = refused ? -ECANCELED : watch_and_look(self, readiness, &watching, deadline, true);
    if (unlikely(is_interruption(self, result)))
        result = handle_interruption(self, readiness, &watching, deadline, result);
    if (source)
        watch_wake_next(self, source);
    if (watching.signals)
        unwatch_signals(self, &watching, false);
    cogo_free(watching.set);
    return result;
}

/* As in the kernel, the call's mask lasts until the handlers that it has let in have run. */
static long await_with_own_signals(co_task *self, struct own_signals *own,
                                   struct readiness *readiness, int64_t deadline)
{
    const sigset_t *mask = readiness->mask;
    uint64_t before = mask ? cogo_own_signals_mask(own, SIG_SETMASK, kernel_set(mask), false) : 0;
    readiness->mask = NULL;
    long result = await(self, readiness, deadline);
    if (!result && mask && own_signal_is_due(own))
        result = -EINTR;
    readiness->interrupted |= result == -EINTR;
    own->restores_mask = mask && result == -EINTR;
    own->mask_to_restore = before;
    if (mask && !own->restores_mask)
        cogo_own_signals_mask(own, SIG_SETMASK, before, false);
    return result;
}

long cogo_await_readiness(co_task *self, struct readiness *readiness, int64_t deadline)
{
    struct own_signals *own = current_own_signals();
    if (unlikely(own))
        return await_with_own_signals(self, own, readiness, deadline);
    sigset_t set;
    if (likely(!find_signals(readiness, &set)))
        return await(self, readiness, deadline);
    readiness->listening = cogo_signal_wait_begin(self, kernel_set(&set));
    long result = await(self, readiness, deadline);
    cogo_signal_wait_end(self, &readiness->listening);
    return result;
}
