/* What a worker needs from its reactor. lib/io fills it in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

struct reactor;

struct poll_batch {
    int count;
    struct epoll_event events[256];
};

struct poller {
    /* Returns 0 or a negative errno value. */
    int (*open)(struct reactor **reactor);
    void (*close)(struct reactor *reactor);
    /* Collects events, sleeping until the deadline (0: not at all) if there are none. */
    void (*wait)(struct reactor *reactor, int64_t deadline, struct poll_batch *batch);
    /* Wakes the tasks that wait for a batch's events. */
    void (*dispatch)(const struct poll_batch *batch);
    /* Ends the current or the next wait. Safe in a signal handler. */
    void (*interrupt)(struct reactor *reactor);
    /* A descriptor that is readable while there are events, or -1 if none is registered. */
    int (*descriptor)(struct reactor *reactor);
};
