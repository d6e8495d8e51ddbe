#include "select/descriptor_cases.h"

#include "base/memory.h"
#include "io/sanitizer.h"

struct watch_set *cogo_descriptor_cases_watch(const co_case *cases, size_t count)
{
    struct watch_set *set = cogo_watch_set_new(count);
    for (const co_case *each = cases; set && count; each++) {
        if (!case_is_descriptor(each))
            continue;
        count--;
        struct cogo_waiter *waiter;
        int events = each->kind == CO_CASE_READABLE ? POLLIN : POLLOUT;
        int error = cogo_watch_set_add(set, each->fd, events, &waiter);
        if (error == -ENOMEM) {
            cogo_free(set);
            return NULL;
        }
        if (!error)
            waiter->outcome = (int)(each - cases);
    }
    return set;
}

/* The first slot whose case does not come before the one with this index. */
static size_t slot_of(const struct watch_set *set, int index)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (set->waiters[middle].outcome < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int cogo_descriptor_cases_try(struct descriptor_cases *cases, int index)
{
    struct watch_set *set = cases->set;
    if (!cases->polled) {
        watch_set_sample(set);
        long ready = cogo_poll_now(set->polled, set->count, NULL);
        if (ready < 0)
            return (int)ready;
        cases->polled = true;
    }
    size_t slot = slot_of(set, index);
    if (slot == set->count || set->waiters[slot].outcome != index)
        return -EBADF;
    const struct watch *watch = &set->watches[slot];
    short events = set->polled[slot].revents;
    /* This comes after the poll, which may have seen the number's next file. */
    if (watch_is_closed(watch) || events & POLLNVAL)
        return -EBADF;
    if (sanitizer_active() && events)
        cogo_io_note_received(watch->entry->fd, events & POLLHUP);
    return events ? 0 : -EAGAIN;
}
