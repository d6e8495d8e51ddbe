#include "select/readiness.h"

#include "base/memory.h"
#include "base/sys.h"
#include "io/sanitizer.h"

struct readiness *cogo_readiness_open(const co_case *cases, size_t descriptors)
{
    size_t each = sizeof(struct watch) + sizeof(struct cogo_waiter) + sizeof(struct pollfd);
    struct readiness *readiness = cogo_alloc(sizeof *readiness + descriptors * each);
    if (!readiness)
        return NULL;
    readiness->count = descriptors;
    readiness->fresh = false;
    readiness->waiters = (struct cogo_waiter *)(readiness->watches + descriptors);
    readiness->polled = (struct pollfd *)(readiness->waiters + descriptors);
    for (size_t index = 0, slot = 0; slot < descriptors; index++) {
        if (!case_is_descriptor(&cases[index]))
            continue;
        struct watch *watch = &readiness->watches[slot];
        short events = cases[index].kind == CO_CASE_READABLE ? POLLIN : POLLOUT;
        int error = watch_open(watch, cases[index].fd, (uint32_t)events);
        if (error == -ENOMEM) {
            cogo_free(readiness);
            return NULL;
        }
        /* Such a case is always ready, so the select never parks. */
        if (error)
            watch->entry = NULL;
        watch->waiter = &readiness->waiters[slot];
        watch->waiter->outcome = (int)index;
        readiness->polled[slot++] = (struct pollfd){.fd = cases[index].fd, .events = events};
    }
    return readiness;
}

static int poll_all(struct readiness *readiness)
{
    for (size_t slot = 0; slot < readiness->count; slot++)
        if (readiness->watches[slot].entry)
            watch_sample(&readiness->watches[slot]);
    struct timespec zero = {0};
    long ready;
    while ((ready = sys(SYS_ppoll, readiness->polled, readiness->count, &zero)) == -EINTR)
        continue;
    readiness->fresh = true;
    return ready < 0 ? (int)ready : 0;
}

static size_t slot_of(const struct readiness *readiness, int index)
{
    size_t low = 0;
    for (size_t high = readiness->count - 1; low < high;) {
        size_t middle = (low + high) / 2;
        if (readiness->waiters[middle].outcome < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int cogo_readiness_try(struct readiness *readiness, int index)
{
    int error = readiness->fresh ? 0 : poll_all(readiness);
    if (error)
        return error;
    size_t slot = slot_of(readiness, index);
    const struct watch *watch = &readiness->watches[slot];
    short events = readiness->polled[slot].revents;
    /* After the poll, which may have seen the number's next file. */
    if (!watch->entry || watch_is_closed(watch) || events & POLLNVAL)
        return -EBADF;
    if (sanitizer_active() && events)
        cogo_io_note_received(watch->entry->fd, events & POLLHUP);
    return events ? 0 : -EAGAIN;
}
