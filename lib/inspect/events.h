/* The scheduler's observer, which passes its events on to whatever is switched on. */
#pragma once

#include <stdbool.h>

enum listener {
    LISTENER_TRACE = 1,
    LISTENER_CALLBACKS = 2,
    LISTENER_STACKS = 4,
    LISTENER_CPU_TIME = 8,
};

void cogo_listener_set(enum listener listener, bool on);
/* In a child of fork, which keeps only the callbacks and the counting of processor time. */
void cogo_listeners_forget(void);
