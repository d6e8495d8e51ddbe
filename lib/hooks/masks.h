/* For the hooks that change a signal mask. */
#pragma once

#include "hooks/hook.h"

/* The calling task, or NULL if a change that it makes is simply its kernel thread's. */
co_task *cogo_task_with_own_mask(void);
