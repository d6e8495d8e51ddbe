/* What the scenarios of the subject program share. */
#pragma once

#include "check.h"

#include <cogo.h>

/* Has quotes, a newline, percent signs, an escape sequence, UTF-8, and bytes that are not. */
#define AWKWARD_NAME "a\"b\\c\nd%s%n\x1b[0m \xc3\xa9 \xff\xc0\xaf"

co_task *spawn_named(const char *name, co_fn fn, void *arg);
/* Returns once this many tasks are parked. */
void await_waiting(uint64_t count);

void trap_among_hooks(void);
void work_between_hooks(void);

/* Returns false if there is no scenario of that name. */
bool run_deadlock_scenario(const char *name);
