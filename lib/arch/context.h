/* Switching stacks. A context is the stack pointer of a suspended flow of control, whose registers
 * and floating-point modes lie on that stack. Everything that it needs is at or above the pointer,
 * so those bytes may be copied away and back. */
#pragma once

typedef void *context;

/* With libc's switch, how far above a context its ucontext_t lies. */
enum { UCONTEXT_OFFSET = 256 };

/* Where to go when a started function returns, and what the switch there is to return. */
struct context_exit {
    context to;
    int value;
};

/* Suspends the caller into *save and resumes `to`, whose own call returns `value`. Once off the
 * caller's stack it clears *on_stack, with release ordering. */
int cogo_context_switch(context *save, context to, int value, _Atomic _Bool *on_stack);

/* Suspends the caller into *save and calls entry(arg) on the stack that ends at `top`, which is
 * 16-byte aligned. Unwinders stop there. It then calls `finish` with the result; that may be NULL
 * if `entry` never returns. They are two functions so that `entry` can end in a tail call, and
 * leave no frame behind. Calls and returns stay paired if `finish` exits to the starter, so the
 * processor predicts them. */
int cogo_context_start(context *save, void *top, void *arg, void *(*entry)(void *arg),
                       struct context_exit (*finish)(void *result));

/* Supplied by the user of this file: the personality routine of a started stack's outermost frame.
 * `actions` and the result are those of <unwind.h>, and it needs no further arguments. */
int cogo_context_unwound(int version, int actions);
