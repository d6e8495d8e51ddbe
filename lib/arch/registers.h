/* The registers from which an unwinder starts, by their DWARF numbers. The table in
 * tools/gdb/cogo.py has the same layouts. */
#pragma once

#include "arch/jump.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

struct registers {
    uintptr_t pc;
    uint32_t known; /* a bit for each of the values */
    uintptr_t values[32];
};

static inline void registers_set(struct registers *registers, unsigned number, uintptr_t value)
{
    registers->values[number] = value;
    registers->known |= UINT32_C(1) << number;
}

#if defined(__x86_64__)

enum { REGISTER_SP = 7 };

static inline void registers_of_signal(struct registers *registers, const ucontext_t *interrupted)
{
    static const uint8_t slots[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                    REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15};
    for (unsigned i = 0; i < sizeof slots; i++)
        registers_set(registers, i, (uintptr_t)interrupted->uc_mcontext.gregs[slots[i]]);
    registers->pc = (uintptr_t)interrupted->uc_mcontext.gregs[REG_RIP];
}

#elif defined(__aarch64__)

enum { REGISTER_SP = 31 };

static inline void registers_of_signal(struct registers *registers, const ucontext_t *interrupted)
{
    for (unsigned i = 0; i < REGISTER_SP; i++)
        registers_set(registers, i, interrupted->uc_mcontext.regs[i]);
    registers_set(registers, REGISTER_SP, interrupted->uc_mcontext.sp);
    registers->pc = interrupted->uc_mcontext.pc;
}

#else

/* Nothing is known of this processor's registers, so it has no backtraces. */
enum { REGISTER_SP };

static inline void registers_of_signal(struct registers *registers, const ucontext_t *interrupted)
{
    (void)registers, (void)interrupted;
}

#endif

/* For each back end: registers_of_context takes a context, as `address`, and a copy of the
 * CONTEXT_WORDS there, as `frame`. It serves for one of jump.h too, at JUMP_SKEW bytes below. */
#if defined(COGO_UCONTEXT)

/* The general registers come first in a ucontext_t. */
enum { JUMP_SKEW = 0, CONTEXT_WORDS = (UCONTEXT_OFFSET + 512) / sizeof(uintptr_t) };

static inline void registers_of_context(struct registers *registers, const uintptr_t *frame,
                                        uintptr_t address)
{
    (void)address;
    ucontext_t saved = {0};
    memcpy(&saved, (const char *)frame + UCONTEXT_OFFSET, sizeof saved < 512 ? sizeof saved : 512);
    registers_of_signal(registers, &saved);
}

#elif defined(__aarch64__)

enum { JUMP_SKEW = 0, CONTEXT_WORDS = 22 };

static inline void registers_of_context(struct registers *registers, const uintptr_t *frame,
                                        uintptr_t address)
{
    static const uint8_t numbers[] = {29, 30, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
    for (unsigned i = 0; i < sizeof numbers; i++)
        registers_set(registers, numbers[i], frame[i]);
    registers_set(registers, REGISTER_SP, address + CONTEXT_WORDS * sizeof *frame);
    registers->pc = frame[1];
}

#else

enum { JUMP_SKEW = 8, CONTEXT_WORDS = 8 };

static inline void registers_of_context(struct registers *registers, const uintptr_t *frame,
                                        uintptr_t address)
{
    static const uint8_t numbers[] = {15, 14, 13, 12, 3, 6};
    for (unsigned i = 0; i < sizeof numbers; i++)
        registers_set(registers, numbers[i], frame[i + 1]);
    registers_set(registers, REGISTER_SP, address + CONTEXT_WORDS * sizeof *frame);
    registers->pc = frame[7];
}

#endif

/* Whether `pc` can be in the outermost frame of a task's or a generator's stack. */
static inline bool is_context_entry(uintptr_t pc)
{
#if defined(COGO_UCONTEXT)
    return pc != 0; /* that frame is libc's */
#else
    enum { LONGEST = 128 };
    return pc - (uintptr_t)cogo_context_start < LONGEST ||
           (JUMP_SKEW != 0 && pc - (uintptr_t)cogo_jump_prepare < LONGEST);
#endif
}
