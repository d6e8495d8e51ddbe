/* select and pselect. Their sets may be longer or shorter than an fd_set. */
#include "hooks/hook.h"

#include "base/memory.h"
#include "base/sys.h"
#include "hooks/readiness.h"
#include "io/poll_threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/select.h>
#include <unistd.h>

HOOK_FILE(selects);

enum { URGENT = 2, SETS = 3, WORD_BITS = 64 };

static const short set_events[SETS] = {POLLIN, POLLOUT, POLLPRI};

struct selection {
    struct readiness readiness;
    int bound;
    size_t words;
    uint64_t *given[SETS];
    uint64_t *found[SETS]; /* the kernel's answer, which the caller gets only on success */
};

static long look_by_selecting(struct readiness *readiness)
{
    struct selection *selection = container_of(readiness, struct selection, readiness);
    uint64_t **found = selection->found;
    for (int set = 0; set < SETS; set++)
        if (found[set])
            memcpy(found[set], selection->given[set], selection->words * sizeof(uint64_t));
    struct timespec zero = {0};
    long mask[] = {(long)readiness->mask, KERNEL_SIGSET_SIZE};
    long ready = sys(SYS_pselect6, selection->bound, found[0], found[1], found[2], &zero, mask);
    bool may_have_more = unlikely(load_relaxed(&cogo_events_were_consumed)) && found[URGENT];
    for (int fd = 0; may_have_more && ready >= 0 && fd < selection->bound; fd++) {
        uint64_t bit = UINT64_C(1) << fd % WORD_BITS;
        if (selection->given[URGENT][fd / WORD_BITS] & bit && take_consumed_events(fd)) {
            ready += !(found[URGENT][fd / WORD_BITS] & bit);
            found[URGENT][fd / WORD_BITS] |= bit;
        }
    }
    return ready;
}

static bool any_is_open_from(long folder, int fd)
{
    /* In /proc/self/fd a descriptor's position is its number, after "." and "..". */
    struct dirent64 entry;
    return sys(SYS_lseek, folder, fd + 2L, SEEK_SET) < 0 ||
           sys(SYS_getdents64, folder, &entry, sizeof entry) != 0;
}

/* The kernel reads no further than the process's table of descriptors reaches, so programs get away
 * with passing the descriptor limit beside an ordinary fd_set. The runtime enlarges that table, so
 * this gives the bound that would hold without it, for plain threads too. */
static int clamp(int bound)
{
    if (likely(bound <= FD_SETSIZE) || sys(SYS_fcntl, bound - 1, F_GETFD) >= 0)
        return bound;
    long folder = sys(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return bound;
    int64_t size = FD_SETSIZE;
    while (size < bound && any_is_open_from(folder, (int)size))
        size *= 2;
    sys(SYS_close, folder);
    return (int)earlier(size, bound);
}

/* Returns the number of descriptors in any set, and lists them unless `list` is NULL. */
static size_t list_members(const struct selection *selection, struct pollfd *list)
{
    size_t count = 0;
    for (int fd = 0; fd < selection->bound; fd++) {
        int events = 0;
        for (int set = 0; set < SETS; set++)
            if (selection->given[set] &&
                selection->given[set][fd / WORD_BITS] >> fd % WORD_BITS & 1)
                events |= set_events[set];
        if (events && list)
            list[count] = (struct pollfd){.fd = fd, .events = (short)events};
        count += events != 0;
    }
    return count;
}

static long select_in_task(co_task *self, int bound, fd_set *sets[SETS], int64_t deadline,
                           const sigset_t *mask)
{
    struct selection selection = {.readiness = {.look = look_by_selecting, .mask = mask},
                                  .bound = clamp(bound)};
    selection.words = ((size_t)selection.bound + WORD_BITS - 1) / WORD_BITS;
    for (int set = 0; set < SETS; set++)
        selection.given[set] = (uint64_t *)sets[set];
    size_t count = deadline > 0 ? list_members(&selection, NULL) : 0;
    size_t set_size = selection.words * sizeof(uint64_t);
    uint64_t *room = cogo_alloc(SETS * set_size + (count + 1) * sizeof(struct pollfd));
    if (!room)
        return -ENOMEM;
    for (size_t set = 0; set < SETS; set++)
        selection.found[set] = sets[set] ? room + set * selection.words : NULL;
    selection.readiness.descriptors = (struct pollfd *)(room + SETS * selection.words);
    if (count)
        selection.readiness.count = list_members(&selection, selection.readiness.descriptors);

    long ready = cogo_await_readiness(self, &selection.readiness, deadline);
    for (int set = 0; set < SETS && ready >= 0; set++)
        if (sets[set])
            memcpy(sets[set], selection.found[set], set_size);
    cogo_free(room);
    return ready;
}

HOOK int select(int bound, fd_set *readable, fd_set *writable, fd_set *urgent,
                struct timeval *timeout)
{
    bool valid = bound >= 0 && (!timeout || (timeout->tv_sec >= 0 && timeout->tv_usec >= 0));
    co_task *self = valid ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(select)(clamp(bound), readable, writable, urgent, timeout);
    /* Linux takes any number of microseconds. */
    struct timespec span;
    if (timeout) {
        span.tv_sec =
            earlier(timeout->tv_sec, NEVER / 2) + timeout->tv_usec / (SECOND / MICROSECOND);
        span.tv_nsec = timeout->tv_usec % (SECOND / MICROSECOND) * MICROSECOND;
    }
    int64_t deadline = deadline_after(timeout ? &span : NULL);
    long ready =
        select_in_task(self, bound, (fd_set *[]){readable, writable, urgent}, deadline, NULL);
    if (timeout && deadline != NEVER) {
        span = time_until(deadline);
        *timeout = (struct timeval){span.tv_sec, span.tv_nsec / MICROSECOND};
    }
    return (int)hook_end(self, ready);
}

HOOK int pselect(int bound, fd_set *readable, fd_set *writable, fd_set *urgent,
                 const struct timespec *timeout, const sigset_t *mask)
{
    co_task *self =
        bound >= 0 && (!timeout || timespec_is_valid(timeout)) ? hook_begin_interruptible() : NULL;
    if (!self)
        return REAL(pselect)(clamp(bound), readable, writable, urgent, timeout, mask);
    fd_set *sets[] = {readable, writable, urgent};
    return (int)hook_end(self, select_in_task(self, bound, sets, deadline_after(timeout), mask));
}
