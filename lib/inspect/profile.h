/* The sampling profile. */
#pragma once

#include <stdbool.h>

enum { PROFILE_MOST_RATE = 1000 };

/* Whether SIGPROF is free for a profile: the program has no handler, and workers do not block it.
 */
bool cogo_profile_has_signal(void);
bool cogo_profile_is_on(void);
/* `per_second` is at most that, and 0 means the default. Returns 0 or an error. */
int cogo_profile_open(const char *path, int per_second);
/* Writes the profile. It blocks the thread. Returns 0, -ESRCH if none is on, or another error. */
int cogo_profile_close(void);
/* In a child of fork. */
void cogo_profile_forget(void);
