/* The cases of a select that wait for descriptors. */
#pragma once

#include "io/watch_set.h"

#include <cogo/select.h>

struct descriptor_cases {
    /* NULL if there are no such cases. The outcomes of its waiters are the indexes of the cases. A
     * case whose descriptor is not open is left out: it is always ready, so the select never parks.
     */
    struct watch_set *set;
    bool polled; /* since the last wait */
};

static inline bool case_is_descriptor(const co_case *each)
{
    return (each->kind == CO_CASE_READABLE || each->kind == CO_CASE_WRITABLE) && each->fd >= 0;
}

/* `count` of the cases are for descriptors. Returns their set, or NULL if memory is short. */
struct watch_set *cogo_descriptor_cases_watch(const co_case *cases, size_t count);

/* For the case with this index. Returns 0 if it is ready, -EBADF, -EAGAIN, or an error of poll. */
int cogo_descriptor_cases_try(struct descriptor_cases *cases, int index);
