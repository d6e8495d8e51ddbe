/* Joins the descriptor table to the poller: a descriptor is registered once, with one reactor, and
 * that reactor's events wake its waiters. */
#pragma once

#include "base/poller.h"
#include "io/descriptor.h"
#include "io/ring.h"

extern HIDDEN const struct event_handler cogo_descriptor_events;

/* These are called under the entry's lock. Registering returns as cogo_poller_register does. */
int cogo_reactor_register(struct reactor *reactor, struct descriptor *entry, enum registration how,
                          uint32_t interest);
void cogo_reactor_unregister(struct descriptor *entry);

/* Only for the reactor's owner. */
struct accept_ring **cogo_reactor_ring(struct reactor *reactor);

/* In a child of fork: closes the child's copies, and leaves the parent's registrations alone. */
void cogo_reactor_forget(struct reactor *reactor);

/* Grows the kernel's table of descriptors once, before the workers start. */
void cogo_make_room_for_descriptors(void);
