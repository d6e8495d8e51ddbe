/* Closing streams. libc's own close passes no hook, so all that could wait is done before it. */
#include "hooks/stdio/stream.h"

#include "base/sys.h"
#include "hooks/tracking.h"
#include "io/temporary.h"
#include "offload/offload.h"

#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

HOOK_FILE(stream_closing);

static void forget_descriptor(FILE *stream)
{
    if (!descriptors_are_in_use())
        return;
    int saved = errno;
    forget_before_close(fileno(stream));
    errno = saved;
}

/* Writes what is buffered, and sees other tasks out of the stream. Returns 0, or the errno value of
 * a write that failed. */
static int wind_up(FILE *stream, const void *caller)
{
    int error = 0;
    bool parks = cogo_identities_are_automatic() && hooked_task();
    if (parks && __fwriting(stream)) {
        STREAM_CALL_FROM(stream, STREAM_LOCKED, caller);
        error = __fpending(stream) && REAL(fflush)(stream) ? errno : 0;
    }
    forget_descriptor(stream);
    if (parks) {
        struct stream_call call = cogo_stream_call_begin(stream, STREAM_LOCKED, caller);
        cogo_stream_call_end(&call);
    }
    return error;
}

HOOK int fclose(FILE *stream)
{
    co_task *self = hook_begin();
    int error = wind_up(stream, __builtin_return_address(0));
    cogo_stream_disown(stream);
    int result = REAL(fclose)(stream);
    if (self)
        hook_unpin(self);
    return error ? (int)libc_result(-error) : result;
}

HOOK FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    wind_up(stream, __builtin_return_address(0));
    FILE *reopened = REAL(freopen)(path, mode, stream);
    if (reopened)
        note_created(fileno(reopened));
    return reopened;
}
HOOK_ALIAS(freopen64, freopen);

/* glibc keeps the command's process id after the stream and the pointer to its table. */
static pid_t command_of(const FILE *stream)
{
    return *(const pid_t *)((const char *)(stream + 1) + sizeof(void *));
}

static long look_for_end(idtype_t type, pid_t id, siginfo_t *ended)
{
    *ended = (siginfo_t){0};
    return sys(SYS_waitid, type, id, ended, WEXITED | WNOHANG | WNOWAIT);
}

/* Shows the command the end of its pipe, and leaves the stream another file to close. */
static bool replace_pipe(FILE *stream)
{
    long other = sys(SYS_eventfd2, 0, EFD_CLOEXEC);
    if (other < 0)
        return false;
    sys(SYS_dup3, other, fileno(stream), O_CLOEXEC);
    sys(SYS_close, other);
    return true;
}

static long attempt_look(struct io_call *call, void *command)
{
    (void)call;
    siginfo_t ended;
    return look_for_end(P_PID, *(pid_t *)command, &ended) || ended.si_pid ? 0 : -EAGAIN;
}

/* Returns false if that cannot be done without a thread. */
static bool await_command(FILE *stream)
{
    pid_t command = command_of(stream);
    siginfo_t ended;
    /* Only a child of ours can be the command. */
    if (command <= 0 || __fpending(stream) || look_for_end(P_PID, command, &ended) ||
        !replace_pipe(stream))
        return false;
    co_shield_begin();
    long error = cogo_await_child(command, attempt_look, &command, CO_FOREVER);
    co_shield_end();
    return !error;
}

static long close_command(void *stream)
{
    return kernel_result(REAL(pclose)(*(FILE **)stream));
}

/* With no thread either, the command is taken to have ended once any child has. */
static long poll_command(void *request)
{
    FILE *stream = *(FILE **)request;
    (void)REAL(fflush)(stream);
    replace_pipe(stream);
    siginfo_t ended;
    return look_for_end(P_ALL, 0, &ended) || ended.si_pid ? close_command(request) : JOB_PENDING;
}

HOOK int pclose(FILE *stream)
{
    co_task *self = hook_begin();
    if (!self) {
        forget_descriptor(stream);
        cogo_stream_disown(stream);
        return REAL(pclose)(stream);
    }
    /* No interruption ends this call, so its last write is not ended either. */
    co_shield_begin();
    int error = wind_up(stream, __builtin_return_address(0));
    co_shield_end();
    cogo_stream_disown(stream);
    struct job job = {JOB_WAIT, .run = close_command, .request = &stream, .size = sizeof(FILE *),
                      .poll = poll_command};
    long status = await_command(stream) ? close_command(&stream) : cogo_offload_run(self, &job);
    return (int)hook_end(self, !status && error ? -error : status);
}
