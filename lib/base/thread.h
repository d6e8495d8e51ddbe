/* The runtime's own threads and descriptors. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread with every signal blocked. Returns 0 or a negative errno value. */
int cogo_thread_start(pthread_t *thread, void *(*main)(void *), void *arg);

/* The same, with a stack of `size` bytes. 0 gives libc's default. */
int cogo_thread_start_with_stack(pthread_t *thread, void *(*main)(void *), void *arg, size_t size);

/* Names the calling thread, for top and debuggers. */
void cogo_thread_name(const char *name);

/* Whether the calling thread has started a process that has not been reaped. Such a thread must not
 * end, as the child may have asked for a signal at its parent's death (PR_SET_PDEATHSIG). */
bool cogo_thread_has_children(void);

/* Takes the result of a system call that made a close-on-exec descriptor, and moves it off the
 * numbers 0 to 2, which a daemon may have closed and may yet reopen. Errors pass through. */
int cogo_move_off_stdio(long fd);
