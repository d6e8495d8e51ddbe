/* A fiber is a thread, a task or a generator as sanitizers and Valgrind know it: a stack in use,
 * and a history of its own. While sanitizer_active(), every change of stack goes through here, and
 * no stack passes from one fiber to the next without a close and an open. None of it is called
 * else. */
#pragma once

#include "arch/context.h"
#include "base/sanitizer.h"

struct fiber;

/* For a fiber that is about to start on the stack from `bottom`, which begins a page, to `top`. */
struct fiber *cogo_fiber_open(char *bottom, char *top, const char *name);
/* From another stack, for a fiber that has ended or will never be resumed, and for any that it has
 * not jumped back to. It wipes their stacks. */
void cogo_fiber_close(struct fiber *fiber);

/* The one that is running. */
struct fiber *cogo_fiber_current(void);
/* The same, for a caller that is about to make its end known. The program may then exit before the
 * close, so from here on the pointers that it has left on its stack hide no leak. */
struct fiber *cogo_fiber_end(void);

/* As cogo_context_switch and cogo_context_start, between fibers that to the program run side by
 * side. `entry` must not return. */
int cogo_fiber_switch(context *save, struct fiber *fiber, context to, int value);
int cogo_fiber_start(context *save, struct fiber *fiber, void (*entry)(void *arg), void *arg);

/* As cogo_jump and cogo_jump_prepare, into a fiber that carries on for this one as a function
 * would, or back out of it. */
int cogo_fiber_jump(context *save, struct fiber *fiber, context to, int value);
context cogo_fiber_prepare(struct fiber *fiber, void (*entry)(void *arg), void *arg);

/* Brackets the life of a worker's thread, whose thread-local data, shared stack and signal stack
 * its tasks use in turn. What the thread does on its own stack is hidden meanwhile. */
void cogo_fiber_host_begin(char *shared_bottom, char *shared_top, void *signal_stack, size_t size);
void cogo_fiber_host_end(void);

/* Copies the live frames of a shared stack out and in, with what the tools know of each byte. */
size_t cogo_frames_room(size_t size);
void cogo_frames_save(char *copy, const char *frames, size_t size);
void cogo_frames_restore(char *frames, const char *copy, size_t size);
