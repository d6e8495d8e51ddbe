/* The x86-64 System V context switch; see context.h. From the context upwards lie MXCSR (4 bytes),
 * the x87 control word (2, and 2 unused), r15, r14, r13, r12, rbx, rbp and the return address. */

.macro save register
    pushq \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

.macro restore register
    popq \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endm

.macro suspend
    save %rbp
    save %rbx
    save %r12
    save %r13
    save %r14
    save %r15
    subq $8, %rsp
    .cfi_adjust_cfa_offset 8
    stmxcsr (%rsp)
    fnstcw 4(%rsp)
    movq %rsp, (%rdi)
.endm

.macro function name
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 4
\name:
    .cfi_startproc
.endm

    .text

function cogo_context_switch
    suspend
    /* Both frames have the same shape, so the unwind information stays true across this move. */
    movq %rsi, %rsp
    movb $0, (%rcx)
.Lresume:
    ldmxcsr (%rsp)
    fldcw 4(%rsp)
    addq $8, %rsp
    .cfi_adjust_cfa_offset -8
    restore %r15
    restore %r14
    restore %r13
    restore %r12
    restore %rbx
    restore %rbp
    movq %rdx, %rax
    ret
    .cfi_endproc
    .size cogo_context_switch, . - cogo_context_switch

function cogo_context_start
    .cfi_personality 0x1b, cogo_context_unwound /* a signed offset of 4 bytes */
    suspend
    movq %rsi, %rsp
    .cfi_undefined %rip
    xorl %ebp, %ebp
    movq %rdx, %rdi
    call *%rcx
    movq %rax, %rsp
    jmp .Lresume
    .cfi_endproc
    .size cogo_context_start, . - cogo_context_start

    .section .note.GNU-stack, "", @progbits
