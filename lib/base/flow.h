/* A flow is a thread, a task or a generator as sanitizers and Valgrind know it: a stack in use, and
 * a history of its own. While sanitizer_active(), every change of stack goes through here, and no
 * stack passes from one flow to the next without a close and an open. None of it is called else. */
#pragma once

#include "arch/context.h"
#include "base/sanitizer.h"

struct flow;

/* For a flow that is about to start on the stack from `bottom`, which begins a page, to `top`. */
struct flow *cogo_flow_open(char *bottom, char *top, const char *name);
/* From another stack, for a flow that has ended or will never be resumed, and for any that it has
 * not jumped back to. It wipes their stacks. */
void cogo_flow_close(struct flow *flow);

/* The one that is running. */
struct flow *cogo_flow_current(void);
/* The same, for a caller that is about to make its end known. The program may then exit before the
 * close, so from here on the pointers that it has left on its stack hide no leak. */
struct flow *cogo_flow_end(void);

/* As cogo_context_switch and cogo_context_start, between flows that to the program run side by
 * side. `entry` must not return. */
int cogo_flow_switch(context *save, struct flow *flow, context to, int value);
int cogo_flow_start(context *save, struct flow *flow, void (*entry)(void *arg), void *arg);

/* As cogo_jump and cogo_jump_prepare, into a flow that carries on for this one as a function would,
 * or back out of it. */
int cogo_flow_jump(context *save, struct flow *flow, context to, int value);
context cogo_flow_prepare(struct flow *flow, void (*entry)(void *arg), void *arg);

/* Brackets the life of a worker's thread, whose thread-local data, shared stack and signal stack
 * its tasks use in turn. What the thread does on its own stack is hidden meanwhile. */
void cogo_flow_host_begin(char *shared_bottom, char *shared_top, void *signal_stack, size_t size);
void cogo_flow_host_end(void);

/* Copies the live frames of a shared stack out and in, with what the tools know of each byte. */
size_t cogo_frames_room(size_t size);
void cogo_frames_save(char *copy, const char *frames, size_t size);
void cogo_frames_restore(char *frames, const char *copy, size_t size);
