/* The locks of streams. */
#include "hooks/stdio/stream.h"

#include "hooks/pthread/holder.h"
#include "hooks/pthread/lot.h"
#include "signals/own_signals.h"

HOOK_FILE(stream_locks);

enum { SPINS = 3 };

THREAD_LOCAL FILE *cogo_parking_stream;

/* libc cannot tell apart the tasks that share a worker's identity, so those get an owner record. */
static int try_lock(void *stream)
{
    co_task *self = present_task();
    const co_task *owner = task_has_own_identity(self) ? NULL : cogo_recorded_owner(stream);
    return (owner && owner != self) || REAL(ftrylockfile)(stream) ? EBUSY : 0;
}

/* The waiters poll, as libc also takes the lock for itself, where no hook sees it unlock. */
static void lock(co_task *self, FILE *stream)
{
    for (unsigned spins = 0; try_lock(stream); cogo_backoff(&spins)) {
        if (spins < SPINS)
            continue;
        struct lot_wait wait = {stream, WAIT_THREAD_LOCK, .until = NO_TIMEOUT};
        await_holders(self, wait, true, try_lock, stream);
        return;
    }
}

static int note_locked(FILE *stream, int result)
{
    co_task *self = result ? NULL : present_task();
    if (self && task_has_own_identity(self))
        task_gains_thread_lock(self);
    else if (self)
        cogo_owner_record_add(self, stream);
    return result;
}

HOOK void flockfile(FILE *stream)
{
    co_task *self = hooked_task();
    if (self)
        lock(self, stream);
    else
        REAL(flockfile)(stream);
    note_locked(stream, 0);
}

HOOK int ftrylockfile(FILE *stream)
{
    return note_locked(stream, hooked_task() ? try_lock(stream) : REAL(ftrylockfile)(stream));
}

HOOK void funlockfile(FILE *stream)
{
    co_task *self = present_task();
    if (self && task_has_own_identity(self))
        task_loses_thread_lock(self);
    else if (self)
        cogo_owner_record_drop(self, stream);
    REAL(funlockfile)(stream);
    lot_wake(stream, 1);
}

void cogo_stream_disown(FILE *stream)
{
    for (co_task *self = present_task(); self && cogo_recorded_owner(stream) == self;)
        cogo_owner_record_drop(self, stream);
}

/* fflush takes NULL for all streams. The program may also have taken the locking on itself. */
static bool has_lock(const FILE *stream)
{
    return stream && !(__atomic_load_n(&stream->_flags, __ATOMIC_RELAXED) & _IO_USER_LOCK);
}

struct stream_call cogo_stream_call_begin(FILE *stream, enum stream_locking locking,
                                          const void *caller)
{
    struct stream_call call = {0};
    if (!cogo_identities_are_automatic())
        return call;
    call.stream = locking == STREAM_LOCKED && has_lock(stream) ? stream : NULL;
    call.self = on_executor() && !in_libco_coroutine() ? cogo_hooked_task(caller) : NULL;
    if (!call.self)
        return call;
    task_enter_hook(call.self);
    if (call.stream)
        lock(call.self, stream);
    call.outer = cogo_parking_stream;
    if (task_has_own_identity(call.self)) {
        cogo_divert_streams();
        cogo_parking_stream = stream;
        call.had_error = stream && ferror_unlocked(stream);
        hooks_of(call.self)->caller = caller;
    }
    return call;
}

void cogo_stream_call_end(const struct stream_call *call)
{
    /* The functions of a custom stream may have forked. */
    bool in_task = call->self && on_executor();
    bool jumps = in_task && unlikely(jump_is_pending(call->self));
    if (in_task) {
        /* A transfer that has failed for the jump's sake is no error of the stream's. */
        if (jumps && cogo_parking_stream && !call->had_error)
            cogo_parking_stream->_flags &= ~_IO_ERR_SEEN;
        cogo_parking_stream = call->outer;
        /* pthread_exit in a signal handler has left the hook already. */
        if (task_is_in_hook(call->self))
            task_leave_hook(call->self);
    }
    if (call->stream && call->self)
        REAL(funlockfile)(call->stream);
    if (call->stream)
        lot_wake(call->stream, 1);
    if (jumps && !task_is_in_hook(call->self))
        cogo_hook_divert(call->self, false);
}
