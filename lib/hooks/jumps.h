/* Leaving a signal handler by a jump, or by pthread_exit.
 *
 * The kernel runs a handler wherever it likes: on an idle worker, or on top of some other task. The
 * task that the jump is meant for may be parked in a hook, whose waiters must be withdrawn first.
 * So the jump is left with that task, whose wait is ended, and the handler is abandoned. The task
 * makes the jump as it leaves its hook. */
#pragma once

#include "hooks/hook.h"

/* For pthread_exit in a handler. Returns if the task that the handler has interrupted is the one to
 * end, and can be unwound from here. */
void cogo_exit_from_handler(void *result);

/* For a task with DIVERT_JUMP, outside any hook. */
NORETURN void cogo_make_pending_jump(co_task *self);
