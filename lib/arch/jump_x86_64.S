/* The x86-64 System V form of jump.h. From the context upwards lie r15, r14, r13, r12, rbx, rbp and
 * the address to go on from. */

    .text
    .globl cogo_jump, cogo_jump_prepare
    .hidden cogo_jump, cogo_jump_prepare

    .type cogo_jump, @function
    .p2align 6
cogo_jump:
    .cfi_startproc
.irp register, %rbp, %rbx, %r12, %r13, %r14, %r15
    pushq \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endr
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    movl %edx, %eax
.irp register, %r15, %r14, %r13, %r12, %rbx, %rbp
    popq \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endr
    popq %rcx
    .cfi_adjust_cfa_offset -8
    .cfi_register %rip, %rcx
    jmp *%rcx
    .cfi_endproc
    .size cogo_jump, . - cogo_jump

    .type cogo_jump_prepare, @function
cogo_jump_prepare:
    .cfi_startproc
    leaq -56(%rdi), %rax
    movq %rdx, 24(%rax)
    movq %rsi, 32(%rax)
    movq $0, 40(%rax)
    leaq .Lenter(%rip), %rcx
    movq %rcx, 48(%rax)
    ret
    .cfi_endproc
    .size cogo_jump_prepare, . - cogo_jump_prepare

    .type cogo_jump_base, @function
cogo_jump_base:
    .cfi_startproc
    .cfi_personality 0x1b, cogo_context_unwound /* a signed offset of 4 bytes */
    .cfi_undefined %rip
    /* Unwinders look up the byte before a return address. */
    nop
.Lenter:
    movq %r12, %rdi
    call *%rbx
    ud2
    .cfi_endproc
    .size cogo_jump_base, . - cogo_jump_base

    .section .note.GNU-stack, "", @progbits
