/* The AArch64 context switch; see context.h. From the context upwards lie x29 and x30, x19 to x28,
 * d8 to d15, FPCR and FPSR, 8 bytes each. */

#define FRAME 176

.macro save first, second, offset
    stp \first, \second, [sp, #\offset]
    .cfi_rel_offset \first, \offset
    .cfi_rel_offset \second, \offset + 8
.endm

.macro restore first, second, offset
    ldp \first, \second, [sp, #\offset]
    .cfi_restore \first
    .cfi_restore \second
.endm

.macro each_pair action
    \action x29, x30, 0
    \action x19, x20, 16
    \action x21, x22, 32
    \action x23, x24, 48
    \action x25, x26, 64
    \action x27, x28, 80
    \action d8, d9, 96
    \action d10, d11, 112
    \action d12, d13, 128
    \action d14, d15, 144
.endm

/* Leaves FPCR in x9. */
.macro suspend
    sub sp, sp, #FRAME
    .cfi_adjust_cfa_offset FRAME
    each_pair save
    mrs x9, fpcr
    mrs x10, fpsr
    stp x9, x10, [sp, #160]
    mov x10, sp
    str x10, [x0]
.endm

.macro function name
    .globl \name
    .hidden \name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
    hint #34 /* bti c */
.endm

    .text

function cogo_context_switch
    suspend
    /* Both frames have the same shape, so the unwind information stays true across this move. */
    mov sp, x1
    stlrb wzr, [x3]
    mov x0, x2
.Lresume:
    ldp x10, x11, [sp, #160]
    cmp x9, x10
    b.eq 1f
    msr fpcr, x10
1:  msr fpsr, x11
    each_pair restore
    add sp, sp, #FRAME
    .cfi_adjust_cfa_offset -FRAME
    ret
    .cfi_endproc
    .size cogo_context_switch, . - cogo_context_switch

function cogo_context_start
    .cfi_personality 0x1b, cogo_context_unwound /* a signed offset of 4 bytes */
    suspend
    mov sp, x1
    .cfi_undefined x30
    mov x29, xzr
    mov x0, x2
    mov x19, x4
    blr x3
    blr x19
    mov sp, x0
    mov x0, x1
    mrs x9, fpcr
    b .Lresume
    .cfi_endproc
    .size cogo_context_start, . - cogo_context_start

    .section .note.GNU-stack, "", %progbits

#include "protection_aarch64.inc"
