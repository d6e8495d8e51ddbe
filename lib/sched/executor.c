#include "sched/executor.h"

#include "base/memory.h"
#include "sched/observer.h"
#include "sched/task_identity.h"

struct scheduler cogo_scheduler;
struct external_threads cogo_external;
_Atomic(const struct observer *) cogo_observer;
const struct driver *cogo_driver;
/* Named in assembly, which link-time optimisation does not read. */
__attribute__((used)) THREAD_LOCAL struct executor *cogo_thread_executor;

/* Present when the program uses C++. */
extern struct exception_state *__cxa_get_globals(void) __attribute__((weak)); // NOLINT

int cogo_executor_init(struct executor *executor, const struct executor_kind *kind, int index)
{
    executor->index = index;
    executor->kind = kind;
    executor->bias_holder = NO_HOLDER;
    executor->random = (uint32_t)index * 2654435769U;
    store_relaxed(&executor->timers.earliest, NEVER);
    executor->signal_stack = cogo_map_stacks(SIGNAL_STACK_SIZE);
    return executor->signal_stack ? 0 : -ENOMEM;
}

void cogo_executor_meet_thread(struct executor *executor, struct exception_state *without_cxx)
{
    executor->exceptions = __cxa_get_globals ? __cxa_get_globals() : without_cxx;
    executor->errno_location = &errno;
    cogo_executor_identities_open(executor);
}

void cogo_executor_free(struct executor *executor)
{
    if (executor->reactor)
        cogo_scheduler.events->close(executor->reactor);
    if (executor->signal_stack)
        cogo_unmap(executor->signal_stack, SIGNAL_STACK_SIZE);
    cogo_timer_heap_destroy(&executor->timers);
    executor_release_vacated(executor);
    cogo_stack_cache_flush(&executor->caches.stacks);
}

void cogo_executor_kick(struct executor *executor)
{
    chaos_point();
    /* Seq_cst, twice: handshake 2 in scheduler.c. */
    if (atomic_load(&executor->sleeping) && atomic_exchange(&executor->sleeping, false))
        cogo_poller_interrupt(executor->reactor);
}
