/* The poller: all that the runtime needs of the kernel's way to wait for descriptors. A reactor is
 * one instance of it, and belongs to one thread, its owner. It knows nothing of tasks.
 *
 * Events are edges, and use the bits of poll(2). Calls that can fail return 0 or a negative errno
 * value. Deadlines are on the runtime's clock, and 0 means not to wait at all. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct reactor;

enum { POLL_BATCH = 256, POLL_SET = 64 };

struct poll_batch {
    int count;
    bool interrupted; /* collecting it has used up an interrupt or an alarm */
    struct poll_event {
        int fd;
        uint32_t events;
    } events[POLL_BATCH];
};

/* Other threads' reactors, which a thread waits on besides its own. All of them are in use. */
struct poll_set {
    int count;
    struct reactor *reactors[POLL_SET];
    bool ready[POLL_SET];
};

/* A new reactor holds no descriptor. It can be waited in and interrupted as it is. An unattended
 * one has an owner that may stop waiting in it at any time, and nobody to stand in for that. */
int cogo_poller_create(struct reactor **created, bool unattended);
/* Takes the descriptors that the reactor needs for anything else, unless it has them. */
int cogo_poller_open(struct reactor *reactor);
bool cogo_poller_is_open(struct reactor *reactor);
/* Its registrations are left alone, since in a child of fork they are the parent's. */
void cogo_poller_free(struct reactor *reactor);
bool cogo_poller_is_unattended(const struct reactor *reactor);
/* A pointer that the owner may keep in its reactor. */
void **cogo_poller_user_data(struct reactor *reactor);

enum registration {
    REGISTER_NEW,    /* gives -EEXIST if the file is registered after all */
    REGISTER_CHANGE, /* sets the interest of a file that is registered */
};

/* Opens the reactor if need be. Gives -EPERM if the file is always ready. An event is reported at
 * once if the file is ready. `known` says that the number was registered here and has not been
 * removed, although its file may have been closed since. */
int cogo_poller_register(struct reactor *reactor, int fd, enum registration how, uint32_t interest,
                         bool known);
void cogo_poller_remove(struct reactor *reactor, int fd);
/* Whether any number is registered. */
bool cogo_poller_is_used(struct reactor *reactor);
/* Says that the reactor may come to hold a signalfd, which other threads must take care with. */
void cogo_poller_expect_signals(struct reactor *reactor);

/* For the owner: collects events, and sleeps until the deadline if there are none. */
void cogo_poller_wait(struct reactor *reactor, int64_t deadline, struct poll_batch *batch);
/* The same for an open reactor, but the sleep also ends when one of the others has events. */
void cogo_poller_wait_any(struct reactor *reactor, struct poll_set *others, int64_t deadline,
                          struct poll_batch *batch);
/* For any other thread: collects the events of a reactor that is in use, without waiting. */
void cogo_poller_steal(struct reactor *reactor, struct poll_batch *batch);
/* Ends the current or the next wait. Safe in a signal handler. */
void cogo_poller_interrupt(struct reactor *reactor);

/* Opens the reactor, and gives it an alarm if it has none. One thread at a time may call this. */
int cogo_poller_open_alarm(struct reactor *reactor);
/* For that thread: takes the descriptors that it would need, so that it cannot fail. Until it is
 * called, the second gives them back. */
int cogo_poller_reserve(struct reactor *reactor);
void cogo_poller_unreserve(struct reactor *reactor);
bool cogo_poller_has_alarm(struct reactor *reactor);
/* Interrupts a reactor that has an alarm after `delay`, in place of any earlier alarm. A delay of 0
 * cancels the alarm. */
void cogo_poller_set_alarm(struct reactor *reactor, int64_t delay);

/* What the layer that registers descriptors does for the one that waits. */
struct event_handler {
    /* Wakes whoever waits for a batch's events. */
    void (*dispatch)(const struct poll_batch *batch);
    /* Wakes whoever still waits through the reactor, and frees it. */
    void (*close)(struct reactor *reactor);
};
