/* What robust mutexes need of keys. */
#pragma once

#include "hooks/hook.h"

/* For a task that is ending: runs now the destructors of the keys that it has set, and those of its
 * `thread_local` objects if its identity ends with it. They may wait, and may fork. */
void cogo_keys_run_destructors(co_task *self);
