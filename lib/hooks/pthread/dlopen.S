/* dlopen looks for a library along the paths of the object that calls it, which it knows by the
 * return address. So these hooks keep no frame: each calls its function in deepbind.c, and jumps to
 * the one that this returns. */
#if defined(__x86_64__) || defined(__aarch64__)
.macro hook name
    .globl \name
    .type \name, %function
\name:
    .cfi_startproc
#if defined(__x86_64__)
    endbr64
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    call cogo_\name\()_begin
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    mov 16(%rsp), %rdx
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    jmp *%rax
#else
    hint 34 /* bti c */
    stp x29, x30, [sp, -48]!
    .cfi_adjust_cfa_offset 48
    .cfi_rel_offset x30, 8
    stp x0, x1, [sp, 16]
    str x2, [sp, 32]
    bl cogo_\name\()_begin
    mov x16, x0
    ldp x0, x1, [sp, 16]
    ldr x2, [sp, 32]
    ldp x29, x30, [sp], 48
    .cfi_adjust_cfa_offset -48
    .cfi_restore x30
    br x16
#endif
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    .globl cogo_hook_file_dlopen
    .hidden cogo_hook_file_dlopen
cogo_hook_file_dlopen:
    hook dlopen
    hook dlmopen
#endif
    .section .note.GNU-stack, "", %progbits
#ifdef __aarch64__
#include "arch/protection_aarch64.inc"
#endif
