/* The thread pointer: the register through which a thread finds its thread-local data. */
#pragma once

#include "arch/compiler.h"
#include "arch/cpu.h"

#include <sys/auxv.h>
#include <sys/syscall.h>

#if defined(COGO_UCONTEXT)

#define THREAD_POINTER_CAN_CHANGE false

static inline char *thread_pointer_get(void)
{
    return NULL;
}

static inline bool thread_pointer_has_instruction(void)
{
    return false;
}

static inline void thread_pointer_set(const char *pointer, bool by_instruction)
{
    (void)pointer, (void)by_instruction;
}

#elif defined(__aarch64__)

#define THREAD_POINTER_CAN_CHANGE true

static inline char *thread_pointer_get(void)
{
    char *pointer;
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer;
}

static inline bool thread_pointer_has_instruction(void)
{
    return true;
}

static inline void thread_pointer_set(const char *pointer, bool by_instruction)
{
    (void)by_instruction;
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(pointer) : "memory");
}

#else

#include <asm/hwcap2.h>
#include <asm/prctl.h>

#define THREAD_POINTER_CAN_CHANGE true

/* The ABI keeps a copy of the pointer in the word that it points to. */
ALWAYS_INLINE char *thread_pointer_get(void)
{
    char *pointer;
    __asm__ volatile("movq %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

/* Linux allows the instruction from 5.9 on. Without it, a change costs a system call. */
static inline bool thread_pointer_has_instruction(void)
{
    return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
}

ALWAYS_INLINE void thread_pointer_set(const char *pointer, bool by_instruction)
{
    if (likely(by_instruction))
        __asm__ volatile("wrfsbase %0" : : "r"(pointer) : "memory");
    else
        arch_syscall(SYS_arch_prctl, ARCH_SET_FS, (long)pointer, 0, 0, 0, 0);
}

#endif
