#include "base/internal_fd.h"

#include "base/futex.h"
#include "base/spinlock.h"
#include "base/thread.h"

#include <fcntl.h>
#include <unistd.h>

/* Lists by number. Anyone may glance at whether one is empty. */
_Atomic(struct internal_fd *) cogo_internal_fd_buckets[INTERNAL_FD_BUCKETS];
static struct thread_lock registry;

static _Atomic(struct internal_fd *) *bucket_of(int fd)
{
    return &cogo_internal_fd_buckets[(unsigned)fd % INTERNAL_FD_BUCKETS];
}

static void list(struct internal_fd *own)
{
    own->next = load_relaxed(bucket_of(internal_fd_glance(own)));
    store_relaxed(bucket_of(internal_fd_glance(own)), own);
}

static void unlist(struct internal_fd *own)
{
    struct internal_fd *before = load_relaxed(bucket_of(internal_fd_glance(own)));
    if (before == own)
        store_relaxed(bucket_of(internal_fd_glance(own)), own->next);
    for (; before && before != own; before = before->next)
        if (before->next == own)
            before->next = own->next;
}

static struct internal_fd *find(int fd)
{
    struct internal_fd *own = load_relaxed(bucket_of(fd));
    while (own && internal_fd_glance(own) != fd)
        own = own->next;
    return own;
}

int cogo_internal_fd_open(struct internal_fd *own, long fd, struct internal_fd *doorbell)
{
    fd = cogo_move_off_stdio(fd);
    if (fd < 0)
        return (int)fd;
    thread_lock(&registry);
    own->doorbell = doorbell;
    store_relaxed(&own->numbers[load_relaxed(&own->current)], (int)fd);
    list(own);
    thread_unlock(&registry);
    return 0;
}

void cogo_internal_fd_close(struct internal_fd *own)
{
    thread_lock(&registry);
    if (internal_fd_glance(own)) {
        sys(SYS_close, internal_fd_glance(own));
        unlist(own);
        store_relaxed(&own->numbers[load_relaxed(&own->current)], 0);
    }
    thread_unlock(&registry);
}

UNSANITIZED void cogo_internal_fd_ring(struct internal_fd *doorbell)
{
    uint64_t one = 1;
    struct held_number held = internal_fd_hold(doorbell);
    sys(SYS_write, held.fd, &one, sizeof one);
    internal_fd_release(doorbell, held);
}

long cogo_internal_fd_read(struct internal_fd *own, void *buffer, size_t size)
{
    struct held_number held = internal_fd_hold(own);
    long result = sys(SYS_read, held.fd, buffer, size);
    internal_fd_release(own, held);
    return result;
}

int cogo_internal_fd_next(unsigned first)
{
    int lowest = -1;
    thread_lock(&registry);
    for (int i = 0; i < INTERNAL_FD_BUCKETS; i++)
        for (struct internal_fd *own = load_relaxed(bucket_of(i)); own; own = own->next)
            if ((unsigned)internal_fd_glance(own) >= first &&
                (unsigned)internal_fd_glance(own) < (unsigned)lowest)
                lowest = internal_fd_glance(own);
    thread_unlock(&registry);
    return lowest;
}

bool cogo_internal_fd_is(int fd)
{
    thread_lock(&registry);
    bool found = find(fd);
    thread_unlock(&registry);
    return found;
}

static int move(struct internal_fd *own)
{
    /* Upwards if it can, as a program that is filling numbers has plans for those below. */
    long fd = sys(SYS_fcntl, internal_fd_glance(own), F_DUPFD_CLOEXEC, internal_fd_glance(own));
    if (fd < 0)
        fd = sys(SYS_fcntl, internal_fd_glance(own), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd < 0)
        return (int)fd;
    int old = load_relaxed(&own->current);
    unlist(own);
    store_relaxed(&own->numbers[!old], (int)fd);
    /* Seq_cst, twice: see internal_fd_hold. */
    atomic_store(&own->current, !old);
    list(own);
    for (unsigned attempts = 0; atomic_load(&own->holders[old]); cogo_backoff(&attempts))
        if (own->doorbell)
            cogo_internal_fd_ring(own->doorbell);
    return 0;
}

int cogo_internal_fd_vacate(int fd)
{
    if (!internal_fd_may_be(fd))
        return 0;
    thread_lock(&registry);
    struct internal_fd *own = find(fd);
    int error = own ? move(own) : 0;
    thread_unlock(&registry);
    return error;
}

void cogo_internal_fd_forget(void)
{
    registry = (struct thread_lock){0};
    for (int i = 0; i < INTERNAL_FD_BUCKETS; i++)
        if (load_relaxed(bucket_of(i)))
            store_relaxed(bucket_of(i), NULL);
}
