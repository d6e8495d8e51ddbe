/* The moments at which the file behind a descriptor number changes. */
#pragma once

#include "io/descriptor.h"

/* Around any call that closes a descriptor; the caller must not switch tasks in between. Beginning
 * wakes the waiters and waits out the system calls in flight. Both accept NULL, for a number that
 * has no entry. */
void cogo_descriptor_begin_close(struct descriptor *entry);
void cogo_descriptor_end_close(struct descriptor *entry);

/* Both around a close, which never switches tasks. Returns 0 or a negative errno value. */
int cogo_descriptor_close(int fd);

/* After any call that made `fd`, in case the number's last close went unseen. */
void cogo_descriptor_created(int fd, enum descriptor_kind kind);

/* Under the entry's lock, once its generation has advanced: forgets the old file, and claims its
 * waiters for the caller to wake. */
void cogo_descriptor_forget_file(struct descriptor *entry, struct task_list *claimed);
