/* A worker's edge-triggered epoll. A descriptor is registered once, with one reactor. */
#pragma once

#include "io/descriptor.h"
#include "io/ring.h"

extern HIDDEN const struct poller cogo_epoll_poller;

/* These are called under the entry's lock. Registering returns what epoll_ctl gave; it reports an
 * event at once if the descriptor is ready. `operation` is EPOLL_CTL_ADD or EPOLL_CTL_MOD. */
int cogo_reactor_register(struct reactor *reactor, struct descriptor *entry, int operation,
                          uint32_t interest);
void cogo_reactor_unregister(struct descriptor *entry);

/* Only for the reactor's own worker. */
struct accept_ring **cogo_reactor_ring(struct reactor *reactor);

/* In a child of fork: closes the child's copies, and leaves the parent's registrations alone. */
void cogo_reactor_forget(struct reactor *reactor);
