/* When free stacks go back to the system: after a second or two without use, or all at once when
 * the runtime falls idle, so that it need not wake again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The monitor's. Valid when zeroed. */
struct trimmer {
    int64_t next_round;
    int64_t active_at;
    bool unfinished;
};

/* Does a bounded amount of work. Returns when an idle runtime needs the next call. */
int64_t cogo_trim(struct trimmer *trimmer, int64_t now, bool active);
