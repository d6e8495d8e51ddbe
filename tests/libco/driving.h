/* What the tests of libco's API have in common. */
#pragma once

#include "check.h"

#include <co_routine.h>
#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

/* What has happened, a letter for each step. */
extern char story[256];
void tell(char step);

/* Make a coroutine and resume it. */
stCoRoutine_t *start(pfn_co_routine_t routine, void *arg);
stCoRoutine_t *start_on(stShareStack_t *stacks, pfn_co_routine_t routine, void *arg);

/* Runs the event loop until the story is as long as `wanted`, and checks that it is the same. */
void run_until(const char *wanted);
void run_for(int milliseconds);

int64_t now_ms(void);

/* Runs `fn` in a child, and returns its status. `output` gets what it wrote to standard error. */
int run_in_child(void (*fn)(void), char *output, size_t room);
