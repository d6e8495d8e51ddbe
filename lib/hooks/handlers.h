/* How many signal handlers have returned, for pause. */
#pragma once

#include "arch/compiler.h"

struct handler_runs {
    _Atomic uint32_t count; /* a futex, woken while there are watchers */
    _Atomic int watchers;
};

extern HIDDEN struct handler_runs cogo_handler_runs;
