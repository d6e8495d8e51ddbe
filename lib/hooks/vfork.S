/* vfork returns twice on one stack, so its hook may keep no frame: it calls cogo_vfork_begin and
 * jumps to the function that this returns. */
#if defined(__x86_64__) || defined(__aarch64__)
    .text
    .globl vfork
    .type vfork, %function
    .globl cogo_hook_file_vfork
    .hidden cogo_hook_file_vfork
cogo_hook_file_vfork:
vfork:
    .cfi_startproc
#if defined(__x86_64__)
    endbr64
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call cogo_vfork_begin
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    jmp *%rax
#else
    hint 34 /* bti c */
    stp x29, x30, [sp, -16]!
    .cfi_adjust_cfa_offset 16
    .cfi_rel_offset x30, 8
    bl cogo_vfork_begin
    ldp x29, x30, [sp], 16
    .cfi_adjust_cfa_offset -16
    .cfi_restore x30
    mov x16, x0
    br x16
#endif
    .cfi_endproc
    .size vfork, . - vfork
#endif
    .section .note.GNU-stack, "", %progbits
#ifdef __aarch64__
#include "arch/protection_aarch64.inc"
#endif
