/* The x86-64 System V context switch; see context.h. From the context upwards lie the x87 status
 * and control words (2 bytes each), MXCSR (4), r15, r14, r13, r12, rbx, rbp and the return
 * address. */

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

/* Leaves the x87 status word in ax. */
.macro suspend
    save %rbp
    save %rbx
    save %r12
    save %r13
    save %r14
    save %r15
    fnstsw %ax
    pushq %rax
    .cfi_adjust_cfa_offset 8
    fnstcw 2(%rsp)
    stmxcsr 4(%rsp)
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
    ldmxcsr 4(%rsp)
    /* The low byte has the exception flags, which seldom differ and are slow to set. */
    cmpb %al, (%rsp)
    jne .Lset_flags
    fldcw 2(%rsp)
.Lrestore:
    .cfi_remember_state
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
.Lset_flags:
    .cfi_restore_state
    /* The environment is 28 bytes, here in the red zone, and begins with the two words. */
    fnstenv -32(%rsp)
    movzwl 2(%rsp), %eax
    movw %ax, -32(%rsp)
    movb (%rsp), %al
    movb %al, -28(%rsp)
    fldenv -32(%rsp)
    jmp .Lrestore
    .cfi_endproc
    .size cogo_context_switch, . - cogo_context_switch

function cogo_context_start
    .cfi_personality 0x1b, cogo_context_unwound /* a signed offset of 4 bytes */
    suspend
    movq %rsi, %rsp
    .cfi_undefined %rip
    xorl %ebp, %ebp
    movq %rdx, %rdi
    movq %r8, %rbx
    call *%rcx
    movq %rax, %rdi
    call *%rbx
    movq %rax, %rsp
    fnstsw %ax
    jmp .Lresume
    .cfi_endproc
    .size cogo_context_start, . - cogo_context_start

    .section .note.GNU-stack, "", @progbits
