#include "base/own.h"

#include "base/futex.h"
#include "base/spinlock.h"
#include "base/thread.h"

#include <fcntl.h>
#include <unistd.h>

/* Lists by number. Anyone may glance at whether one is empty. */
_Atomic(struct own_descriptor *) cogo_own_buckets[OWN_BUCKETS];
static struct thread_lock registry;

static _Atomic(struct own_descriptor *) *bucket_of(int fd)
{
    return &cogo_own_buckets[(unsigned)fd % OWN_BUCKETS];
}

static void list(struct own_descriptor *own)
{
    own->next = load_relaxed(bucket_of(own_glance(own)));
    store_relaxed(bucket_of(own_glance(own)), own);
}

static void unlist(struct own_descriptor *own)
{
    struct own_descriptor *before = load_relaxed(bucket_of(own_glance(own)));
    if (before == own)
        store_relaxed(bucket_of(own_glance(own)), own->next);
    for (; before && before != own; before = before->next)
        if (before->next == own)
            before->next = own->next;
}

static struct own_descriptor *find(int fd)
{
    struct own_descriptor *own = load_relaxed(bucket_of(fd));
    while (own && own_glance(own) != fd)
        own = own->next;
    return own;
}

int cogo_own_open(struct own_descriptor *own, long fd, struct own_descriptor *doorbell)
{
    fd = cogo_own_descriptor(fd);
    if (fd < 0)
        return (int)fd;
    thread_lock(&registry);
    own->doorbell = doorbell;
    store_relaxed(&own->numbers[load_relaxed(&own->current)], (int)fd);
    list(own);
    thread_unlock(&registry);
    return 0;
}

void cogo_own_close(struct own_descriptor *own)
{
    thread_lock(&registry);
    if (own_glance(own)) {
        sys(SYS_close, own_glance(own));
        unlist(own);
        store_relaxed(&own->numbers[load_relaxed(&own->current)], 0);
    }
    thread_unlock(&registry);
}

UNSANITIZED void cogo_own_ring(struct own_descriptor *doorbell)
{
    uint64_t one = 1;
    struct held_number held = own_hold(doorbell);
    sys(SYS_write, held.fd, &one, sizeof one);
    own_release(doorbell, held);
}

long cogo_own_read(struct own_descriptor *own, void *buffer, size_t size)
{
    struct held_number held = own_hold(own);
    long result = sys(SYS_read, held.fd, buffer, size);
    own_release(own, held);
    return result;
}

int cogo_own_next(unsigned first)
{
    int lowest = -1;
    thread_lock(&registry);
    for (int i = 0; i < OWN_BUCKETS; i++)
        for (struct own_descriptor *own = load_relaxed(bucket_of(i)); own; own = own->next)
            if ((unsigned)own_glance(own) >= first && (unsigned)own_glance(own) < (unsigned)lowest)
                lowest = own_glance(own);
    thread_unlock(&registry);
    return lowest;
}

bool cogo_own_is(int fd)
{
    thread_lock(&registry);
    bool found = find(fd);
    thread_unlock(&registry);
    return found;
}

static int move(struct own_descriptor *own)
{
    /* Upwards if it can, as a program that is filling numbers has plans for those below. */
    long fd = sys(SYS_fcntl, own_glance(own), F_DUPFD_CLOEXEC, own_glance(own));
    if (fd < 0)
        fd = sys(SYS_fcntl, own_glance(own), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd < 0)
        return (int)fd;
    int old = load_relaxed(&own->current);
    unlist(own);
    store_relaxed(&own->numbers[!old], (int)fd);
    /* Seq_cst, twice: see own_hold. */
    atomic_store(&own->current, !old);
    list(own);
    for (unsigned attempts = 0; atomic_load(&own->holders[old]); cogo_backoff(&attempts))
        if (own->doorbell)
            cogo_own_ring(own->doorbell);
    return 0;
}

int cogo_own_vacate(int fd)
{
    if (!own_may_be(fd))
        return 0;
    thread_lock(&registry);
    struct own_descriptor *own = find(fd);
    int error = own ? move(own) : 0;
    thread_unlock(&registry);
    return error;
}

void cogo_own_forget(void)
{
    registry = (struct thread_lock){0};
    for (int i = 0; i < OWN_BUCKETS; i++)
        if (load_relaxed(bucket_of(i)))
            store_relaxed(bucket_of(i), NULL);
}
