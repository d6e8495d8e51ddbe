/* Reading a buffer that libc's setjmp has filled. */
#pragma once

#include <setjmp.h>
#include <stdint.h>

/* The stack pointer that a jump there would set, or 0 where the layout is not known. */
uintptr_t cogo_jump_buffer_stack(const struct __jmp_buf_tag *buffer);
