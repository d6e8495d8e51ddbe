/* The descriptor cases of a select. A wake-up is only a hint; what decides is a poll. */
#pragma once

#include "io/watch.h"

#include <cogo/select.h>

/* One block of the heap, released with cogo_free. The arrays hold the descriptor cases in order. */
struct readiness {
    size_t count;
    bool fresh;                  /* polled since the last wait */
    struct cogo_waiter *waiters; /* their outcomes are the indexes of the cases */
    struct pollfd *polled;
    struct watch watches[];
};

static inline bool case_is_descriptor(const co_case *each)
{
    return (each->kind == CO_CASE_READABLE || each->kind == CO_CASE_WRITABLE) && each->fd >= 0;
}

/* `descriptors` of the cases are such. Returns NULL if memory is short. */
struct readiness *cogo_readiness_open(const co_case *cases, size_t descriptors);

/* For the case with this index. Returns 0 if it is ready, -EBADF, -EAGAIN, or an error of poll. */
int cogo_readiness_try(struct readiness *readiness, int index);
