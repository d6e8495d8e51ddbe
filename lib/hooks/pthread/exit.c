/* pthread_exit in a task unwinds the task's stack and ends the task.
 *
 * The unwinder runs C++'s destructors, and the clean-up handlers of code that was compiled with
 * exceptions. In other code pthread_cleanup_push calls setjmp and registers the buffer. Once the
 * unwinder has passed that frame it jumps there; the handler runs, and asks for the unwinding to go
 * on. libc would chain the buffers from the thread, so a task's are chained here.
 *
 * Some of libc's own calls, such as printf, chain records of an older kind from the thread
 * identity. Each is run as the unwinder passes the frame that holds it. */
#include "hooks/pthread/holder.h"

#include "base/memory.h"
#include "hooks/jumps.h"
#include "hooks/pthread/exit.h"
#include "sched/operations.h"
#include "signals/own_signals.h"

#include <setjmp.h>
#include <unwind.h>

HOOK_FILE(exit);

/* <pthread.h> declares these only where exceptions are off. */
void __pthread_register_cancel(__pthread_unwind_buf_t *buffer);
void __pthread_unregister_cancel(__pthread_unwind_buf_t *buffer);
void __pthread_register_cancel_defer(__pthread_unwind_buf_t *buffer);
void __pthread_unregister_cancel_restore(__pthread_unwind_buf_t *buffer);
NORETURN void __pthread_unwind_next(__pthread_unwind_buf_t *buffer);
/* In glibc's ABI, though no longer in its headers. */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *record, void (*run)(void *), void *arg);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *record, int execute);

/* What a buffer's spare words hold. */
enum { OUTER_BUFFER, STACK_POINTER, OUTER_TYPE };

/* Not on the stack, which clean-up code overwrites. */
struct unwinding {
    struct attachment attachment;
    __pthread_unwind_buf_t *innermost;
    void *result;
    uintptr_t reached; /* the stack pointer of the last frame that was visited */
    struct _Unwind_Exception exception;
};

static void finish(co_task *task, struct attachment *attachment)
{
    cogo_task_detach(task, attachment);
    cogo_free(attachment);
}

static const struct attachment_kind unwinding_kind = {.finish = finish};

/* NULL if memory is short. */
static struct unwinding *unwinding_of(co_task *self)
{
    struct unwinding *unwinding = (struct unwinding *)task_attachment(self, &unwinding_kind);
    if (!unwinding && (unwinding = cogo_alloc(sizeof *unwinding))) {
        *unwinding = (struct unwinding){.attachment.kind = &unwinding_kind};
        cogo_task_attach(self, &unwinding->attachment);
    }
    return unwinding;
}

void *cogo_cleanups_get(co_task *self)
{
    struct unwinding *unwinding = (struct unwinding *)task_attachment(self, &unwinding_kind);
    return unwinding ? unwinding->innermost : NULL;
}

void cogo_cleanups_set(co_task *task, void *innermost)
{
    struct unwinding *unwinding = innermost ? unwinding_of(task) : NULL;
    if (unwinding)
        unwinding->innermost = innermost;
}

/* Both return false on a plain thread. */

static bool push(__pthread_unwind_buf_t *buffer, void *stack_pointer)
{
    co_task *self = present_task();
    struct unwinding *unwinding = self ? unwinding_of(self) : NULL;
    if (unwinding) {
        buffer->__pad[OUTER_BUFFER] = unwinding->innermost;
        buffer->__pad[STACK_POINTER] = stack_pointer;
        unwinding->innermost = buffer;
    }
    return self != NULL;
}

static bool pop(__pthread_unwind_buf_t *buffer)
{
    co_task *self = present_task();
    struct unwinding *unwinding = self ? unwinding_of(self) : NULL;
    if (unwinding && unwinding->innermost == buffer)
        unwinding->innermost = buffer->__pad[OUTER_BUFFER];
    return self != NULL;
}

HOOK void __pthread_register_cancel(__pthread_unwind_buf_t *buffer)
{
    if (!push(buffer, __builtin_dwarf_cfa()))
        REAL(__pthread_register_cancel)(buffer);
}

HOOK void __pthread_unregister_cancel(__pthread_unwind_buf_t *buffer)
{
    if (!pop(buffer))
        REAL(__pthread_unregister_cancel)(buffer);
}

HOOK void __pthread_register_cancel_defer(__pthread_unwind_buf_t *buffer)
{
    if (!present_task()) {
        REAL(__pthread_register_cancel_defer)(buffer);
        return;
    }
    int type;
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
    buffer->__pad[OUTER_TYPE] = (void *)(intptr_t)type;
    push(buffer, __builtin_dwarf_cfa());
}

HOOK void __pthread_unregister_cancel_restore(__pthread_unwind_buf_t *buffer)
{
    if (pop(buffer))
        pthread_setcanceltype((int)(intptr_t)buffer->__pad[OUTER_TYPE], NULL);
    else
        REAL(__pthread_unregister_cancel_restore)(buffer);
}

static struct _pthread_cleanup_buffer *innermost_record(void)
{
    struct _pthread_cleanup_buffer probe;
    _pthread_cleanup_push(&probe, NULL, NULL);
    _pthread_cleanup_pop(&probe, false);
    return probe.__prev;
}

/* The chain of an identity that tasks share may lead to another task's record, at an address that
 * now holds something else. So it is left alone. */
static void run_records_below(struct unwinding *unwinding, uintptr_t stack_pointer)
{
    const co_task *self = present_task();
    if (self && !task_has_own_identity(self))
        return;
    for (struct _pthread_cleanup_buffer *record; (record = innermost_record()) &&
                                                 (uintptr_t)record >= unwinding->reached &&
                                                 (uintptr_t)record < stack_pointer;)
        _pthread_cleanup_pop(record, true);
    unwinding->reached = stack_pointer;
}

/* Called before each frame's clean-up. */
static _Unwind_Reason_Code visit_frame(int version, _Unwind_Action actions,
                                       _Unwind_Exception_Class exception_class,
                                       struct _Unwind_Exception *exception,
                                       struct _Unwind_Context *frame, void *arg)
{
    (void)version, (void)exception_class, (void)exception;
    struct unwinding *unwinding = arg;
    run_records_below(unwinding, _Unwind_GetCFA(frame));
    __pthread_unwind_buf_t *buffer = unwinding->innermost;
    bool last = actions & _UA_END_OF_STACK;
    if (buffer && (last || _Unwind_GetCFA(frame) > (uintptr_t)buffer->__pad[STACK_POINTER])) {
        unwinding->innermost = buffer->__pad[OUTER_BUFFER];
        /* It is a jmp_buf without the signal mask, and says that none was saved. */
        REAL(siglongjmp)((void *)buffer, 1);
    }
    const struct own_signals *own = current_own_signals();
    if (last && own && own->operations)
        own->operations->exit(unwinding->result);
    if (last)
        cogo_task_exit(unwinding->result);
    return _URC_NO_REASON;
}

static void report_swallowed(_Unwind_Reason_Code reason, struct _Unwind_Exception *exception)
{
    (void)reason, (void)exception;
    cogo_fatal(present_task(), "a catch (...) did not rethrow during pthread_exit");
}

static NORETURN void unwind(co_task *self, struct unwinding *unwinding)
{
    unwinding->exception = (struct _Unwind_Exception){.exception_cleanup = report_swallowed};
    unwinding->reached = UINTPTR_MAX;
    _Unwind_ForcedUnwind(&unwinding->exception, visit_frame, unwinding);
    cogo_fatal(self, "pthread_exit cannot unwind the stack");
}

HOOK void __pthread_unwind_next(__pthread_unwind_buf_t *buffer)
{
    co_task *self = present_task();
    if (self)
        unwind(self, unwinding_of(self));
    REAL(__pthread_unwind_next)(buffer);
    __builtin_unreachable();
}

HOOK void pthread_exit(void *result)
{
    if (cogo_hook_thread.handler && on_executor() && !in_vfork_child() &&
        (present_task() || !on_local_executor()))
        cogo_exit_from_handler(result);
    co_task *self = in_vfork_child() ? NULL : present_task();
    if (!self) {
        REAL(pthread_exit)(result);
        __builtin_unreachable();
    }
    struct unwinding *unwinding = unwinding_of(self);
    if (!unwinding)
        cogo_fatal(self, "pthread_exit has no memory to unwind with");
    unwinding->result = result;
    if (current_own_signals())
        atomic_fetch_or(&current_own_signals()->cancellation, CANCEL_DISABLED);
    unwind(self, unwinding);
}
