/* Spares: extra workers that the monitor hires while others are stuck. They have no descriptors of
 * their own. One that is no longer needed is dismissed, and retires once no task is pinned to it.
 */
#pragma once

#include <stdint.h>

/* The monitor's. Valid when zeroed. */
struct spares {
    int64_t needed_at; /* when all of the hired ones were last needed */
};

/* Hires, dismisses and buries spares. Returns when it next has something to do. */
int64_t cogo_spares_balance(struct spares *spares, int64_t now);
