/* glibc hides the pointers in a buffer under a secret of the process, which a buffer of our own
 * gives away. */
#include "arch/jump_buffer.h"

#include "arch/compiler.h"

#if defined(__x86_64__) || defined(__aarch64__)

UNSANITIZED static uintptr_t hidden_stack_pointer(const struct __jmp_buf_tag *buffer)
{
#ifdef __x86_64__
    uintptr_t word = (uintptr_t)buffer->__jmpbuf[6];
    return word >> 17 | word << 47;
#else
    return buffer->__jmpbuf[13];
#endif
}

UNSANITIZED uintptr_t cogo_jump_buffer_stack(const struct __jmp_buf_tag *buffer)
{
    sigjmp_buf probe;
    uintptr_t here;
    (void)sigsetjmp(probe, false);
#ifdef __x86_64__
    __asm__ volatile("movq %%rsp, %0" : "=r"(here));
#else
    __asm__ volatile("mov %0, sp" : "=r"(here));
#endif
    return hidden_stack_pointer(buffer) ^ hidden_stack_pointer(probe) ^ here;
}

#else

uintptr_t cogo_jump_buffer_stack(const struct __jmp_buf_tag *buffer)
{
    (void)buffer;
    return 0;
}

#endif
