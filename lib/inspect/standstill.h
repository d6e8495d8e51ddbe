/* Telling that every task and thread waits, and that nothing is left that could wake one. */
#pragma once

#include "inspect/reasons.h"

/* Valid when zeroed. */
struct standstill {
    uint64_t activity; /* of all threads, at the last check */
    int checks;        /* in a row that found it the same, and all of them blocked */
};

/* For the watcher, now and then. The caller keeps the runtime alive. */
bool cogo_standstill_check(struct standstill *standstill);

struct wait_census {
    uint64_t busy; /* tasks that do not wait */
    uint64_t by_waker[WAKER_HELPER + 1];
};

struct wait_census cogo_wait_census(void);
