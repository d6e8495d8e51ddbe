/* Threads that call poll for the files that a reactor cannot hold. There are two kinds of those:
 *
 * - An epoll, once the kernel refuses to nest it. It allows at most 500 nested epolls to share one
 *   file, and fewer at greater depths.
 * - A file whose events a poll consumes, such as /proc/self/mountinfo. epoll polls twice for each
 *   event, so it would report nothing. What the thread consumes is kept for the task's next look.
 *
 * Each thread serves many descriptors, and ends when it has had none for a second. */
#pragma once

#include "io/descriptor.h"

/* After a change to the entry's waiters, outside its lock: has a thread poll the descriptor until
 * its next event if it has waiters, and otherwise not. Returns 0 or a negative errno value. */
int cogo_poll_threads_update(struct descriptor *entry);

/* Takes an epoll out of its reactor, and leaves it to the threads from now on. Returns whether it
 * was in one. */
bool cogo_poll_threads_take_over(struct descriptor *entry);

extern HIDDEN _Atomic bool cogo_events_were_consumed;

int cogo_consumed_events_take(int fd);

/* Takes the events that a thread has consumed, which a look is to add to the kernel's. */
static inline int take_consumed_events(int fd)
{
    return unlikely(load_relaxed(&cogo_events_were_consumed)) ? cogo_consumed_events_take(fd) : 0;
}

/* As the runtime stops. */
void cogo_poll_threads_stop(void);
/* In a child of fork. */
void cogo_poll_threads_forget(void);
