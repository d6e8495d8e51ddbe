/* Backtraces of stacks that are not the caller's. */
#pragma once

#include "inspect/libdw.h"
#include "sched/task.h"

enum { MOST_FRAMES = 64, SHAPE_LISTS = 509, KNOWN_FRAMES = 4093 };

/* In place of an address: the stack goes on. */
#define MORE_FRAMES UINTPTR_MAX

/* Each address lies inside the instruction that runs or that made the call. */
struct backtrace {
    size_t count;
    uintptr_t pcs[MOST_FRAMES];
};

/* Valid when zeroed but for `info`. */
struct unwinder {
    struct debug_info *info;
    struct shape *shapes[SHAPE_LISTS];
    struct known_frame {
        uintptr_t pc, shown;
    } frames[KNOWN_FRAMES];
};

/* The stack's bytes lie `shift` above the addresses that they had, and end at `end`. */
struct stack_image {
    uintptr_t shift, end;
};

#define STACK_IN_PLACE ((struct stack_image){0, UINTPTR_MAX})

/* Both add to *trace. `task` is a copy of the record of one that is off its stack. */
void cogo_backtrace_task(struct unwinder *unwinder, const co_task *task, bool copied_out,
                         struct backtrace *trace);
void cogo_backtrace_thread(struct unwinder *unwinder, const struct registers *registers,
                           struct stack_image image, struct backtrace *trace);

void cogo_unwinder_close(struct unwinder *unwinder);
