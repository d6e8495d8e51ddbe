/* The layouts that the gdb commands read. Those of private types are beside the types. */
#include "base/debugger.h"

#include "sched/shared_stack.h"

#ifdef COGO_UCONTEXT
enum { SWITCHES_BY_LIBC = true };
#else
enum { SWITCHES_BY_LIBC = false };
#endif

DEBUGGER_FACTS cogo_debugger_facts[] = {
    CONSTANT_FACT(SWITCHES_BY_LIBC),
    CONSTANT_FACT(SLAB_STACKS),
    CONSTANT_FACT(TASK_NEW),
    CONSTANT_FACT(TASK_READY),
    CONSTANT_FACT(TASK_RUNNING),
    CONSTANT_FACT(TASK_DONE),
    CONSTANT_FACT(TASK_PRIVATE),
    CONSTANT_FACT(TASK_SHARED),
    CONSTANT_FACT(TASK_STACKLESS),
    CONSTANT_FACT(PACKED_UNIT),

    SIZE_FACT(co_task),
    FIELD_FACT(co_task, awaited),
    FIELD_FACT(co_task, context),
    FIELD_FACT(co_task, error),
    FIELD_FACT(co_task, fn),
    FIELD_FACT(co_task, id),
    FIELD_FACT(co_task, identity),
    FIELD_FACT(co_task, kind),
    FIELD_FACT(co_task, name),
    FIELD_FACT(co_task, nested),
    FIELD_FACT(co_task, on_stack),
    FIELD_FACT(co_task, packed_units),
    FIELD_FACT(co_task, reason),
    FIELD_FACT(co_task, saved),
    FIELD_FACT(co_task, spawn_site),
    FIELD_FACT(co_task, stack),
    FIELD_FACT(co_task, state),
    FIELD_FACT(co_task, executor),

    FIELD_FACT(executor, identities.in_use),
    FIELD_FACT(executor, index),
    FIELD_FACT(executor, shared_occupant),
    FIELD_FACT(executor, thread_id),

    FIELD_FACT(identity, errno_location),
    FIELD_FACT(identity, thread_pointer),

    FIELD_FACT(nested_stack, outer),
    FIELD_FACT(nested_stack, resumer),
    FIELD_FACT(nested_stack, stack),

    FIELD_FACT(saved_stack, size),
    FACT("saved_stack.bytes", offsetof(struct saved_stack, bytes)),

    FIELD_FACT(slab, base),
    FIELD_FACT(slab, guard_size),
    FIELD_FACT(slab, stride),
};
