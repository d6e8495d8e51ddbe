/* What the waits need to know of the program's own epolls. */
#pragma once

#include "hooks/hook.h"

#include <sys/epoll.h>

/* Whether the epoll has been given a file whose events a poll consumes (io/poll_threads.h). Polling
 * the epoll would consume them too. */
bool cogo_epoll_cannot_be_polled(int fd);

/* The wait for such an epoll, which another thread makes. */
long cogo_epoll_wait_on_thread(co_task *self, int fd, struct epoll_event *events, int room,
                               int64_t deadline);
