/* The program's own epolls. A task waits for one by nesting it in a reactor, which counts against
 * the kernel's limits on nesting. The program must never be the one that meets those limits. */
#include "hooks/epolls.h"

#include "base/memory.h"
#include "base/sys.h"
#include "hooks/tracking.h"
#include "io/poll_threads.h"
#include "offload/offload.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

HOOK_FILE(epolls);

enum { MOST_EVENTS = 256 };

static _Atomic bool any_cannot_be_polled;

/* Only an epoll looks for the file that it is told to remove. A new one is not in it. */
static bool is_epoll(int fd)
{
    long stranger = sys(SYS_eventfd2, 0, EFD_CLOEXEC);
    if (stranger < 0)
        return false;
    long error = sys(SYS_epoll_ctl, fd, EPOLL_CTL_DEL, stranger, NULL);
    sys(SYS_close, stranger);
    return error == -ENOENT;
}

static void take_over_if_nested(struct descriptor *entry, void *any)
{
    spin_lock(&entry->lock);
    bool may_be_nested = entry->reactor != NULL;
    spin_unlock(&entry->lock);
    enum descriptor_kind kind = load_relaxed(&entry->kind);
    if (may_be_nested && kind != KIND_TCP && kind != KIND_SOCKET && is_epoll(entry->fd))
        *(bool *)any |= cogo_poll_threads_take_over(entry);
}

static bool may_be_at_limit(long result)
{
    return result == -EINVAL || result == -ELOOP;
}

/* The epoll itself is the likeliest to be in the way. After that it may be any that holds it, and
 * which those are is not known. */
static COLD long add_unnested(int epoll, int fd, struct epoll_event *event, long result)
{
    if (epoll == fd || !is_epoll(epoll))
        return result;
    struct descriptor *entry = tracked_entry(epoll);
    if (entry && cogo_poll_threads_take_over(entry))
        result = sys(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, fd, event);
    bool any = false;
    if (may_be_at_limit(result) && !(event->events & EPOLLEXCLUSIVE))
        cogo_descriptors_visit(take_over_if_nested, &any);
    return any ? sys(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, fd, event) : result;
}

/* Such a file is always readable, so it is watched for other events alone. */
static void note_member(int epoll, int fd, uint32_t events)
{
    struct statx status = {0};
    struct descriptor *entry;
    if (events & (EPOLLIN | EPOLLOUT) || !(events & (EPOLLPRI | EPOLLERR)) ||
        sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) ||
        !S_ISREG(status.stx_mode) || cogo_descriptor_get(epoll, &entry))
        return;
    store_relaxed(&any_cannot_be_polled, true);
    store_relaxed(&entry->cannot_be_polled, true);
    cogo_poll_threads_take_over(entry);
}

HOOK int epoll_ctl(int epoll, int operation, int fd, struct epoll_event *event)
{
    int saved = errno;
    long result = kernel_result(REAL(epoll_ctl)(epoll, operation, fd, event));
    if (operation != EPOLL_CTL_DEL && hook_may_enter_runtime()) {
        if (unlikely(may_be_at_limit(result)) && operation == EPOLL_CTL_ADD &&
            descriptors_are_in_use())
            result = add_unnested(epoll, fd, event, result);
        if (!result)
            note_member(epoll, fd, event->events);
    }
    errno = saved;
    return (int)libc_result(result);
}

bool cogo_epoll_cannot_be_polled(int fd)
{
    struct descriptor *entry = load_relaxed(&any_cannot_be_polled) ? tracked_entry(fd) : NULL;
    return entry && load_relaxed(&entry->cannot_be_polled);
}

struct epoll_wait {
    int fd, room;
    int64_t deadline;
    struct epoll_event events[];
};

static long wait_in_libc(void *request)
{
    struct epoll_wait *wait = request;
    long count;
    do {
        int64_t left = wait->deadline == NEVER ? NEVER : wait->deadline - clock_now();
        int milliseconds = left <= 0 ? 0 : (int)earlier(left / MILLISECOND + 1, INT_MAX);
        count = kernel_result(REAL(epoll_wait)(wait->fd, wait->events, wait->room, milliseconds));
    } while (count == -EINTR || (!count && !deadline_has_passed(wait->deadline)));
    return count;
}

static long look(void *request)
{
    struct epoll_wait *wait = request;
    long count = sys(SYS_epoll_pwait, wait->fd, wait->events, wait->room, 0);
    return count || deadline_has_passed(wait->deadline) ? count : JOB_PENDING;
}

long cogo_epoll_wait_on_thread(co_task *self, int fd, struct epoll_event *events, int room,
                               int64_t deadline)
{
    long count = sys(SYS_epoll_pwait, fd, events, room, 0);
    if (count || deadline_has_passed(deadline))
        return count;
    room = room < MOST_EVENTS ? room : MOST_EVENTS;
    struct epoll_wait *wait = cogo_alloc(sizeof *wait + (size_t)room * sizeof *events);
    if (!wait)
        return -ENOMEM;
    *wait = (struct epoll_wait){fd, room, deadline};
    count =
        cogo_offload_run(self, &(struct job){JOB_CANCELLABLE_WAIT, .run = wait_in_libc,
                                             .request = wait, .poll = look, .reason = WAIT_POLL});
    if (count > 0)
        memcpy(events, wait->events, (size_t)count * sizeof *events);
    cogo_free(wait);
    return count;
}
