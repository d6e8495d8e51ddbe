/* The thread pointer, which the check of identities plays. In the others it never changes. */
#pragma once

#include "arch/compiler.h"
#include "arch/cpu.h"

#define THREAD_POINTER_CAN_CHANGE true

char *thread_pointer_get(void);
void thread_pointer_set(const char *pointer, bool by_instruction);

static inline bool thread_pointer_has_instruction(void)
{
    return true;
}
