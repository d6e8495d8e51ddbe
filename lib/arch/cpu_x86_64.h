/* See cpu.h. */
#pragma once

__attribute__((always_inline)) static inline long arch_syscall(long number, long a, long b, long c,
                                                               long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline void cpu_relax(void)
{
    __builtin_ia32_pause();
}

struct float_modes {
    uint32_t sse;
    uint16_t x87_control, x87_status;
};

static inline void cpu_save_float_modes(struct float_modes *modes)
{
    __asm__ volatile("stmxcsr %0; fnstcw %1; fnstsw %2"
                     : "=m"(modes->sse), "=m"(modes->x87_control), "=m"(modes->x87_status));
}

/* The x87's exception flags can be set only together with its whole environment. */
__attribute__((cold, noinline, unused)) static void cpu_load_x87(const struct float_modes *modes)
{
    struct {
        uint32_t control;
        uint8_t flags, rest[23];
    } environment;
    __asm__ volatile("fnstenv %0" : "=m"(environment));
    environment.control = modes->x87_control;
    environment.flags = (uint8_t)modes->x87_status;
    __asm__ volatile("fldenv %0" : : "m"(environment));
}

static inline void cpu_load_float_modes(const struct float_modes *modes)
{
    uint16_t status;
    __asm__ volatile("ldmxcsr %1; fnstsw %0" : "=a"(status) : "m"(modes->sse));
    if (__builtin_expect((uint8_t)status == (uint8_t)modes->x87_status, 1))
        __asm__ volatile("fldcw %0" : : "m"(modes->x87_control));
    else
        cpu_load_x87(modes);
}

/* Only near the end of a page: elsewhere it could not fault, and would fetch a cold line. */
static inline void cpu_probe_stack(void)
{
    int near_end;
    __asm__ volatile("testl $0xe00, %%esp" : "=@ccz"(near_end));
    if (__builtin_expect(near_end, 0))
        __asm__ volatile("cmpb $0, -512(%%rsp)" : : : "cc");
}

static inline uintptr_t cpu_interrupted_stack(const ucontext_t *interrupted)
{
    return (uintptr_t)interrupted->uc_mcontext.gregs[REG_RSP];
}

#define CPU_DECLARE_THREAD_LOCAL(variable) _Static_assert(sizeof(variable) == 8, "a pointer")
#define CPU_READ_THREAD_LOCAL(result, variable)                                   \
    __asm__ volatile("movq " #variable "@gottpoff(%%rip), %0; movq %%fs:(%0), %0" \
                     : "=r"(result)                                               \
                     :                                                            \
                     : "memory")
