/* A lighter switch, between flows of control that take turns within one task. It leaves the
 * floating-point modes alone, and its contexts are not interchangeable with those of context.h. */
#pragma once

#include "arch/context.h"

/* Suspends the caller into *save and resumes `to`, whose own call returns `value`. It resumes with
 * a jump, which the processor predicts where it would mispredict a return; so that no return
 * follows either, call it in tail position. */
int cogo_jump(context *save, context to, int value);

/* A context that calls entry(arg) on the stack that ends at `top`, which is 16-byte aligned.
 * Unwinders stop there. The entry function must not return. */
context cogo_jump_prepare(void *top, void (*entry)(void *arg), void *arg);
