/* Small things that differ between processors. */
#pragma once

#include <stdint.h>
#include <ucontext.h>

#if defined(__x86_64__)

static inline void cpu_relax(void)
{
    __builtin_ia32_pause();
}

/* The floating-point modes, which a new task inherits from its spawner. */
struct float_modes {
    uint32_t sse;
    uint16_t x87;
};

static inline void cpu_save_float_modes(struct float_modes *modes)
{
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(modes->sse), "=m"(modes->x87));
}

static inline void cpu_load_float_modes(const struct float_modes *modes)
{
    __asm__ volatile("ldmxcsr %0; fldcw %1" : : "m"(modes->sse), "m"(modes->x87));
}

/* Faults now if the stack has no room for a switch, while the overflow is still this task's. */
static inline void cpu_probe_stack(void)
{
    __asm__ volatile("cmpb $0, -256(%%rsp)" : : : "cc");
}

/* Where the stack pointer was when a signal arrived. */
static inline uintptr_t cpu_interrupted_stack(const ucontext_t *interrupted)
{
    return (uintptr_t)interrupted->uc_mcontext.gregs[REG_RSP];
}

/* Reads a pointer-sized initial-exec thread-local variable on the thread that runs now. A plain
 * read may reuse an address that was computed before a switch, on another thread. */
#define CPU_READ_THREAD_LOCAL(result, variable)                                   \
    __asm__ volatile("movq " #variable "@gottpoff(%%rip), %0; movq %%fs:(%0), %0" \
                     : "=r"(result)                                               \
                     :                                                            \
                     : "memory")

#else
#error "cogo has no support for this processor"
#endif
