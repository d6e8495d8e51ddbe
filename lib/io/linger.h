/* The last close of a socket with SO_LINGER waits for its peer. That wait is left to a duplicate,
 * which the blocking pool closes, so the number is free for others and the worker goes on. */
#pragma once

#include "sched/task.h"

/* False while no socket can have been told to linger, so that a close need not ask. */
extern HIDDEN _Atomic bool cogo_linger_may_be_set;

/* Before the close: a duplicate if the close would wait, and else a negative number. */
int cogo_linger_keep(int fd);
/* After it: closes the duplicate. `self` is parked for that, unless it is NULL. */
void cogo_linger_finish(co_task *self, int kept);
