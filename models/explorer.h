/* Runs a few threads of the library's own code through every interleaving of their atomic accesses,
 * with store buffers. README.md gives the memory model.
 *
 * A state is the program's static data and the threads' stacks, so a check keeps all that it knows
 * there. Plain accesses take effect at once, which suits a check's own bookkeeping. */
#pragma once

#include "sched/worker.h"

enum { MODEL_THREADS = 4 };

struct scenario {
    const char *name;
    void (*set_up)(void);
    void (*threads[MODEL_THREADS])(void);
    /* Runs in each state where every thread has ended or is in model_await. */
    void (*at_rest)(void);
};

/* Each check defines these. The list ends with a zeroed entry. */
extern const struct scenario model_scenarios[];

/* Gets every system call but membarrier. Without it a system call is an error. */
extern long (*model_kernel)(long number, long a, long b, long c);
/* False while the library's constructors run, whose system calls fail. */
extern bool model_has_begun;
/* Makes membarrier fail. */
extern bool model_lacks_membarrier;
/* The clock shows one second and so many nanoseconds. */
extern long model_nanoseconds;

NORETURN void model_fail(const char *violation);
#define model_assert(condition, violation) ((condition) ? (void)0 : model_fail(violation))

/* The check itself is broken, which must not pass for a violation. */
NORETURN void model_give_up(const char *cause);

/* Blocks until the word is not 0. */
void model_await(_Atomic int *word);
/* Blocks until the word is not 0, and takes its value, leaving 0. */
int model_take(_Atomic int *word);
/* Blocks until another thread has changed memory since this one's last call. */
void model_spin(void);
/* Has every thread's buffer be empty at some moment, as membarrier does. */
void model_fence_all(void);
/* Sets what current_executor gives in the calling thread. */
void model_become(struct executor *executor);
NORETURN void model_exit(void);
