/* Waiting through a descriptor that is made for the one wait, such as a pidfd or a timerfd. */
#pragma once

#include "io/retry.h"

struct temporary_wait {
    enum wait_reason reason;
    co_deadline deadline;
    io_attempt *attempt;
    void *arg;
};

/* Takes the result of a system call that made a close-on-exec descriptor, runs the retry loop on
 * that, and closes it. Gives -EAGAIN if the program has closed it meanwhile, as closefrom does. */
long cogo_await_temporary(long fd, const struct temporary_wait *wait);

/* The same, with a descriptor that has an event when the child ends. */
long cogo_await_child(pid_t pid, io_attempt *attempt, void *arg, co_deadline deadline);
