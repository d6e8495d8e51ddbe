/* The memory of identities. A slab is never unmapped, so a stale pthread_t can always be read, and
 * each place in one has an owner id for good. Its pages go back when all of its places are vacant.
 */
#pragma once

#include "identity/identity.h"

/* Once, after cogo_glibc_examine has succeeded. */
void cogo_identity_slabs_lay_out(void);
/* A new identity, or NULL if memory is short. */
struct identity *cogo_identity_make(void);
/* Takes an identity whose thread-local data is gone off glibc's list. */
void cogo_identity_abandon(struct identity *identity);
/* Makes the places of abandoned identities vacant. It starts a thread and waits for it. */
void cogo_identity_slabs_sweep(void);
void cogo_identity_slabs_forget(void);
