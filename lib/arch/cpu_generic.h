/* See cpu.h. For any processor, from libc alone. */
#pragma once

#include <errno.h>
#include <fenv.h>
#include <unistd.h>

__attribute__((always_inline)) static inline long arch_syscall(long number, long a, long b, long c,
                                                               long d, long e, long f)
{
    int saved = errno;
    long result = syscall(number, a, b, c, d, e, f);
    if (result == -1)
        result = -errno;
    errno = saved;
    return result;
}

static inline void cpu_relax(void)
{
    __asm__ volatile("" : : : "memory");
}

struct float_modes {
    fenv_t environment;
};

static inline void cpu_save_float_modes(struct float_modes *modes)
{
    fegetenv(&modes->environment);
}

static inline void cpu_load_float_modes(const struct float_modes *modes)
{
    fesetenv(&modes->environment);
}

/* Room for a ucontext_t, which is over 4 KiB on some processors, and for one more to start from. */
static inline void cpu_probe_stack(void)
{
    (void)*((volatile char *)__builtin_frame_address(0) - 2 * sizeof(ucontext_t) - 1024);
}

static inline uintptr_t cpu_interrupted_stack(const ucontext_t *interrupted)
{
    (void)interrupted;
    return 0;
}

#define CPU_DECLARE_THREAD_LOCAL(variable)                               \
    __attribute__((noinline, unused)) static void *read_##variable(void) \
    {                                                                    \
        void *value = (variable);                                        \
        __asm__ volatile("" : "+r"(value));                              \
        return value;                                                    \
    }                                                                    \
    _Static_assert(sizeof(variable) == sizeof(void *), "a pointer")
#define CPU_READ_THREAD_LOCAL(result, variable) ((result) = read_##variable())
