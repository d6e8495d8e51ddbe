/* What differs between processors. Each of the headers below has:
 *
 *   arch_syscall              enters the kernel, and leaves errno alone
 *   cpu_relax                 a pause in a spin loop
 *   struct float_modes        what a new task inherits from its spawner, with
 *                             cpu_save_float_modes and cpu_load_float_modes
 *   cpu_probe_stack           faults now if the stack has no room for a switch, while the overflow
 *                             is still the running task's
 *   cpu_interrupted_stack     the stack pointer when a signal arrived, or 0 if that is not known
 *   CPU_READ_THREAD_LOCAL     reads an initial-exec thread-local pointer on the thread that runs
 *                             now, after CPU_DECLARE_THREAD_LOCAL; a plain read may reuse an
 *                             address that was computed before a switch, on another thread
 */
#pragma once

#include <stdint.h>
#include <ucontext.h>

#if defined(COGO_UCONTEXT)
#include "arch/cpu_generic.h"
#elif defined(__aarch64__)
#include "arch/cpu_aarch64.h"
#else
#include "arch/cpu_x86_64.h"
#endif

/* On AArch64 an allocator may keep a tag in a pointer's top byte. */
static inline uint64_t untagged_address(const void *pointer)
{
#ifdef __aarch64__
    return (uintptr_t)pointer & UINT64_MAX >> 8;
#else
    return (uintptr_t)pointer;
#endif
}
