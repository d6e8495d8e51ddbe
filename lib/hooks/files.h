/* The part of fcntl that waits. */
#pragma once

#include "sched/task.h"

#include <fcntl.h>

/* `command` is F_SETLKW or F_OFD_SETLKW. */
long cogo_lock_record(co_task *self, int fd, int command, const struct flock *range);
