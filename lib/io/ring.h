/* Accepting from a listener that is in blocking mode, without the risk of blocking. Only io_uring
 * can, from Linux 6.10. A ring serves nothing else, has no descriptor, and belongs to the thread
 * that first uses it. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

struct accept_ring;

/* Reads COGO_IO_URING. Returns false, after a message, if its value is not valid. */
bool cogo_ring_settings(void);

/* As accept4 on a non-blocking listener, or -ENOSYS if there is no ring to be had. `ring` starts as
 * NULL. */
int cogo_ring_accept(struct accept_ring **ring, int listener, struct sockaddr *peer,
                     socklen_t *size, int flags);

/* The kernel's part goes with the thread. Accepts NULL. */
void cogo_ring_free(struct accept_ring *ring);
