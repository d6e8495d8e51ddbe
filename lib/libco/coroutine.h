/* A libco coroutine is a task of its thread's local executor (sched/local_executor.h), and a handle
 * that outlasts it.
 *
 * Every turn begins and ends on the thread's own stack. A coroutine that resumes another parks and
 * leaves a request there, so the two may share a stack. `resumer` links those that are in the
 * middle of a co_resume, from the running one down to the thread. */
#pragma once

#include "hooks/hook.h"

#include "sched/local_executor.h"

/* cogo's own co_self has been declared, and the other names may be. */
#define co_self libco_self
#define co_accept libco_accept
#define co_cond_signal libco_cond_signal
#define co_cond_broadcast libco_cond_broadcast
#include <cogo/libco/co_routine.h>
#undef co_self
#undef co_accept
#undef co_cond_signal
#undef co_cond_broadcast

enum fate { FATE_NONE, FATE_RESET, FATE_RELEASE };

struct stCoRoutine_t {
    struct attachment attachment; /* by which the task leads here */
    co_task *task;                /* NULL once it has ended or been reset */
    struct local_executor *local;
    stCoRoutine_t *resumer;
    uint8_t epoch;
    uint8_t fate; /* what was asked for while it ran, and is done when it stops */
    bool ended;
    bool hooked;    /* while it has no task */
    bool resumable; /* it is in a wait of libco's own */

    pfn_co_routine_t routine;
    void *arg;
    const void *site;
    size_t stack_size;
    struct local_stack *shared;

    struct specifics *specifics;
    char **variables;
};

struct stCoEpoll_t {
    struct local_executor *local; /* NULL until it is needed */
    stCoRoutine_t *current;       /* NULL until the thread has used libco */
    stCoRoutine_t *requested;
    stCoRoutine_t thread;
    struct attachment attachment; /* to the thread's record, for its end */
};

extern HIDDEN THREAD_LOCAL stCoEpoll_t cogo_libco_loop;

/* As libco's co_self. A worker's thread never has a current coroutine. */
static inline stCoRoutine_t *current_coroutine(void)
{
    return cogo_libco_loop.current;
}

/* Gives the calling thread a local executor, if it has none. Returns 0 or a negative errno value.
 */
int cogo_libco_open(void);

/* Gives a turn to the coroutine of a task that has been taken from the queue. */
void cogo_libco_enter(co_task *task);

/* Parks, for a wait that co_resume and co_release may end. The caller has pinned itself as a hook
 * does, and unpins itself once it has withdrawn from the wait. */
int cogo_libco_park(co_task *self, int64_t deadline);

/* Reads COGO_LIBCO_SOCKET_TIMEOUT. Returns false, after a message, if it is not valid. */
bool cogo_libco_settings(void);

void cogo_libco_free_specifics(stCoRoutine_t *co);
void cogo_libco_free_variables(stCoRoutine_t *co);
