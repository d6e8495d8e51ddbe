/* See cpu.h. */
#pragma once

__attribute__((always_inline)) static inline long arch_syscall(long number, long a, long b, long c,
                                                               long d, long e, long f)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

/* `yield` takes no time on most cores. */
static inline void cpu_relax(void)
{
    __asm__ volatile("isb" : : : "memory");
}

struct float_modes {
    uint32_t control, status;
};

static inline void cpu_save_float_modes(struct float_modes *modes)
{
    uint64_t control;
    uint64_t status;
    __asm__ volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(control), "=r"(status));
    *modes = (struct float_modes){(uint32_t)control, (uint32_t)status};
}

/* Writing FPCR drains the pipeline, so it is written only to change it. */
static inline void cpu_load_float_modes(const struct float_modes *modes)
{
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    if (control != modes->control)
        __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)modes->control));
    __asm__ volatile("msr fpsr, %0" : : "r"((uint64_t)modes->status));
}

static inline void cpu_probe_stack(void)
{
    uint64_t below;
    __asm__ volatile("sub %0, sp, #512; ldrb wzr, [%0]" : "=r"(below));
}

static inline uintptr_t cpu_interrupted_stack(const ucontext_t *interrupted)
{
    return (uintptr_t)interrupted->uc_mcontext.sp;
}

#define CPU_DECLARE_THREAD_LOCAL(variable) _Static_assert(sizeof(variable) == 8, "a pointer")
#define CPU_READ_THREAD_LOCAL(result, variable)                          \
    do {                                                                 \
        uintptr_t offset;                                                \
        __asm__ volatile("adrp %1, :gottprel:" #variable "\n"            \
                         "ldr %1, [%1, #:gottprel_lo12:" #variable "]\n" \
                         "mrs %0, tpidr_el0\n"                           \
                         "ldr %0, [%0, %1]"                              \
                         : "=&r"(result), "=&r"(offset)                  \
                         :                                               \
                         : "memory");                                    \
    } while (0)
