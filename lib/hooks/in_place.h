/* Waits that a task with signals of its own makes in the kernel, on its worker, since no signal
 * could end them on the blocking pool. The task is in no hook meanwhile, so its handlers run at
 * once. */
#pragma once

#include "signals/own_signals.h"

#include <pthread.h>

/* Returns the type to restore, or -1. */
static inline int begin_cancellation_point(void)
{
    int type = -1;
    if (current_own_signals())
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type); // NOLINT(cert-pos47-c)
    return type;
}

/* The value of a call that makes one system call. As in libc, a thread that is waiting in it can be
 * cancelled asynchronously. */
#define CANCELLATION_POINT(call)                     \
    (__extension__({                                 \
        int outer_type = begin_cancellation_point(); \
        __auto_type outcome = (call);                \
        if (outer_type >= 0)                         \
            pthread_setcanceltype(outer_type, NULL); \
        outcome;                                     \
    }))
