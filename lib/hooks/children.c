/* Starting children, and waiting for them. The task always reaps without waiting.
 *
 * A wait for one child's end parks on a pidfd. That has no event for a stop or for a child that is
 * made later, so for all other waits a thread watches without reaping. A traced child's stop ends
 * even a wait for its end. So such a wait also looks now and then, and once one has found a stop,
 * all use threads. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/interruption.h"
#include "hooks/shell.h"
#include "hooks/tracking.h"
#include "io/temporary.h"
#include "offload/inheritance.h"
#include "offload/offload.h"
#include "signals/own_signals.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

HOOK_FILE(children);

/* With the first a call does not wait, and with the second no other thread can wait for it. */
enum { PLAIN_OPTIONS = WNOHANG | __WNOTHREAD };

struct children {
    idtype_t type;
    id_t id;
    int options;
};

static long watch(void *request)
{
    const struct children *children = request;
    siginfo_t info;
    return kernel_result(waitid(children->type, children->id, &info, children->options | WNOWAIT));
}

static long look(void *request)
{
    const struct children *children = request;
    siginfo_t info = {0};
    long error =
        sys(SYS_waitid, children->type, children->id, &info, children->options | WNOWAIT | WNOHANG);
    return error || info.si_pid ? error : JOB_PENDING;
}

#define FIRST_LOOK (16 * MILLISECOND)
#define LONGEST_BETWEEN_LOOKS SECOND

static _Atomic bool traces_children;

static long attempt_look(struct io_call *call, void *arg)
{
    (void)call;
    const struct children *children = arg;
    siginfo_t info = {0};
    long error = sys(SYS_waitid, P_PID, children->id, &info, WEXITED | WNOWAIT | WNOHANG);
    if (info.si_code == CLD_TRAPPED)
        store_relaxed(&traces_children, true);
    return error || info.si_pid ? 0 : -EAGAIN;
}

/* Gives JOB_PENDING if there is no pidfd to be had. */
static long await_end(co_task *self, struct children *child)
{
    for (int64_t pause = FIRST_LOOK;; pause = earlier(4 * pause, LONGEST_BETWEEN_LOOKS)) {
        long result = cogo_await_child((pid_t)child->id, attempt_look, child, co_after(pause));
        if (!result || result == -EINTR || is_interruption(self, result))
            return result;
        if (result != -ETIMEDOUT && result != -EAGAIN)
            return JOB_PENDING;
    }
}

static long await_change(co_task *self, struct children children)
{
    bool awaits_end = children.type == P_PID && (children.options & ~WNOWAIT) == WEXITED &&
                      !load_relaxed(&traces_children) && !clock_is_virtual();
    long result = awaits_end ? await_end(self, &children) : JOB_PENDING;
    if (result != JOB_PENDING)
        return result;
    struct job_key key = {{SYS_waitid, children.type, children.id, (unsigned)children.options}};
    struct job job = {JOB_CANCELLABLE_WAIT,    .run = watch, .request = &children,
                      .size = sizeof children, .poll = look, .key = &key,
                      .reason = WAIT_CHILD};
    return cogo_offload_run(self, &job);
}

/* The kernel looks for a child before it looks for a signal, which may be that child's. */
static long prefer_child(long found)
{
    struct own_signals *own = current_own_signals();
    if (own && found > 0)
        own->interrupted = false;
    return found > 0 ? found : -EINTR;
}

static long reap(co_task *self, pid_t pid, int *status, int options, struct rusage *usage)
{
    struct children children = {P_PID, (id_t)pid, options | WEXITED};
    if (pid <= 0) {
        children.type = pid == -1 ? P_ALL : P_PGID;
        children.id = pid ? -(id_t)pid : (id_t)getpgrp();
    }
    long result = hook_is_refused(self) ? -ECANCELED : 0;
    while (result == 0 && (result = sys(SYS_wait4, pid, status, options | WNOHANG, usage)) == 0)
        result = await_change(self, children);
    if (result == -EINTR)
        return prefer_child(sys(SYS_wait4, pid, status, options | WNOHANG, usage));
    return needs_eintr(self, result) ? -EINTR : result;
}

HOOK pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    co_task *self = options & PLAIN_OPTIONS ? NULL : hook_begin_interruptible();
    if (!self)
        return REAL(wait4)(pid, status, options, usage);
    return (int)hook_end(self, reap(self, pid, status, options, usage));
}

HOOK pid_t wait3(int *status, int options, struct rusage *usage)
{
    co_task *self = options & PLAIN_OPTIONS ? NULL : hook_begin_interruptible();
    if (!self)
        return REAL(wait3)(status, options, usage);
    return (int)hook_end(self, reap(self, -1, status, options, usage));
}

HOOK pid_t waitpid(pid_t pid, int *status, int options)
{
    co_task *self = options & PLAIN_OPTIONS ? NULL : hook_begin_interruptible();
    if (!self)
        return REAL(waitpid)(pid, status, options);
    return (int)hook_end(self, reap(self, pid, status, options, NULL));
}

HOOK pid_t wait(int *status)
{
    co_task *self = hook_begin_interruptible();
    if (!self)
        return REAL(wait)(status);
    return (int)hook_end(self, reap(self, -1, status, 0, NULL));
}

static long await_state(co_task *self, idtype_t type, id_t id, siginfo_t *info, int options)
{
    siginfo_t unwanted;
    siginfo_t *found = info ? info : &unwanted;
    found->si_pid = 0;
    long result = hook_is_refused(self) ? -ECANCELED : 0;
    while (result == 0 && (result = sys(SYS_waitid, type, id, found, options | WNOHANG)) == 0 &&
           !found->si_pid)
        result = await_change(self, (struct children){type, id, options});
    if (result == -EINTR && !sys(SYS_waitid, type, id, found, options | WNOHANG))
        return earlier(prefer_child(found->si_pid), 0);
    return result;
}

HOOK int waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
    co_task *self = options & PLAIN_OPTIONS ? NULL : hook_begin_interruptible();
    if (!self)
        return REAL(waitid)(type, id, info, options);
    return (int)hook_end(self, await_state(self, type, id, info, options));
}

static int run_shell(const char *command)
{
    return command ? cogo_system_in_place(command) : !cogo_system_in_place("exit 0");
}

/* Threads do without libc's too, since all commands must agree on when SIGINT is ignored. */
HOOK int system(const char *command)
{
    if (!hook_may_enter_runtime())
        return REAL(system)(command);
    co_task *self = hooked_task();
    if (!self)
        return WITH_INHERITANCE(run_shell(command));
    return wait_is_cancelled(self) ? (int)libc_result(-ECANCELED) : run_shell(command);
}

HOOK FILE *popen(const char *command, const char *mode)
{
    FILE *stream = WITH_INHERITANCE(REAL(popen)(command, mode));
    if (stream)
        note_created(fileno(stream));
    return stream;
}
