/* The descriptors through which tasks wait for signals. Tasks that wait for the same thing share
 * one, so that a crowd of them neither uses up the numbers nor is all woken by one signal. The
 * numbers count as the program's, so closefrom may close one. */
#pragma once

#include "io/watch.h"

struct signal_fd {
    struct watch file; /* only for its entry and generation */
    const void *owner;
    uint64_t set;
    int users;
    struct signal_fd *next;
};

/* Both return 0 or a negative errno value. */

/* A signalfd for the caller's kernel thread, on which the caller is pinned. */
int cogo_signal_fd_open(const co_task *self, uint64_t set, struct signal_fd **shared);
/* A descriptor that has an edge whenever a handler has run: see struct handler_runs. */
int cogo_signal_fd_open_bell(struct signal_fd **shared);

/* `vanished` says that its number has been closed, perhaps unseen. */
void cogo_signal_fd_release(struct signal_fd *shared, bool vanished);
