/* How forced_link.c sees whether the program's calls arrive here. */
#pragma once

#include "arch/compiler.h"

/* Set by the hook of sched_yield. */
extern HIDDEN THREAD_LOCAL volatile bool cogo_yield_was_hooked;
