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

UNSANITIZED static NOINLINE uintptr_t find_secret(void)
{
    sigjmp_buf probe;
    uintptr_t here;
    (void)sigsetjmp(probe, false);
#ifdef __x86_64__
    __asm__ volatile("movq %%rsp, %0" : "=r"(here));
#else
    __asm__ volatile("mov %0, sp" : "=r"(here));
#endif
    return hidden_stack_pointer(probe) ^ here;
}

UNSANITIZED static NOINLINE uintptr_t find_secret_further_down(void)
{
    volatile uintptr_t secret = find_secret();
    return secret;
}

/* With another layout, the secret would seem to depend on the depth of the stack. */
UNSANITIZED uintptr_t cogo_jump_buffer_stack(const struct __jmp_buf_tag *buffer)
{
    uintptr_t secret = find_secret();
    return secret == find_secret_further_down() ? hidden_stack_pointer(buffer) ^ secret : 0;
}

#else

uintptr_t cogo_jump_buffer_stack(const struct __jmp_buf_tag *buffer)
{
    (void)buffer;
    return 0;
}

#endif
