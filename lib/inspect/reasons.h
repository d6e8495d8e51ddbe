/* What each reason for a wait is called, and who can end such a wait. */
#pragma once

#include "sched/wait.h"

#include <cogo/stats.h>

enum waker {
    WAKER_PROGRAM, /* only a task, a thread of the program, or a deadline */
    WAKER_WORLD,   /* perhaps also something outside the process, or perhaps nothing */
    WAKER_HELPER,  /* a thread or a child that is at work on it */
};

struct reason {
    co_wait_reason public;
    enum waker waker;
    const char *label;
    const char *phrase; /* follows "waiting " */
};

const struct reason *cogo_reason(unsigned reason);

/* For a task that waits, or has waited last, for something. */
enum waker cogo_waker_of(const co_task *task);
