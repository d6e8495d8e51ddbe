/* Waiting for children. Only a blocked wait sees all that can end one (stops, tracing, a child that
 * is made later), so an errand watches without reaping, and the task then reaps without waiting. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/errand.h"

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

static long watch(const void *request, const char *text)
{
    (void)text;
    const struct children *children = request;
    siginfo_t info;
    return kernel_result(waitid(children->type, children->id, &info, children->options | WNOWAIT));
}

static long await_change(co_task *self, struct children children)
{
    return cogo_errand(self, WAIT_CHILD, watch, &children, sizeof children, NULL);
}

static long reap(co_task *self, pid_t pid, int *status, int options, struct rusage *usage)
{
    struct children children = {P_PID, (id_t)pid, options | WEXITED};
    if (pid <= 0) {
        children.type = pid == -1 ? P_ALL : P_PGID;
        children.id = pid ? -(id_t)pid : (id_t)getpgrp();
    }
    long result = wait_gate() ? 0 : -ECANCELED;
    while (result == 0 && (result = sys(SYS_wait4, pid, status, options | WNOHANG, usage)) == 0)
        result = await_change(self, children);
    return result;
}

HOOK pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    co_task *self = options & PLAIN_OPTIONS ? NULL : hook_begin();
    if (!self)
        return REAL(wait4)(pid, status, options, usage);
    return (int)hook_end(self, reap(self, pid, status, options, usage));
}

HOOK pid_t wait3(int *status, int options, struct rusage *usage)
{
    co_task *self = options & PLAIN_OPTIONS ? NULL : hook_begin();
    if (!self)
        return REAL(wait3)(status, options, usage);
    return (int)hook_end(self, reap(self, -1, status, options, usage));
}

HOOK pid_t waitpid(pid_t pid, int *status, int options)
{
    co_task *self = options & PLAIN_OPTIONS ? NULL : hook_begin();
    if (!self)
        return REAL(waitpid)(pid, status, options);
    return (int)hook_end(self, reap(self, pid, status, options, NULL));
}

HOOK pid_t wait(int *status)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(wait)(status);
    return (int)hook_end(self, reap(self, -1, status, 0, NULL));
}

HOOK int waitid(idtype_t type, id_t id, siginfo_t *info, int options)
{
    co_task *self = options & PLAIN_OPTIONS ? NULL : hook_begin();
    if (!self)
        return REAL(waitid)(type, id, info, options);
    siginfo_t unwanted;
    siginfo_t *found = info ? info : &unwanted;
    found->si_pid = 0;
    long result = wait_gate() ? 0 : -ECANCELED;
    while (result == 0 && (result = sys(SYS_waitid, type, id, found, options | WNOHANG)) == 0 &&
           !found->si_pid)
        result = await_change(self, (struct children){type, id, options});
    return (int)hook_end(self, result);
}

/* The command inherits the caller's mask. libc kills it if the thread is cancelled. */
static long run_command(const void *mask, const char *command)
{
    pthread_sigmask(SIG_SETMASK, mask, NULL);
    return kernel_result(system(command));
}

HOOK int system(const char *command)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(system)(command);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return (int)hook_end(self,
                         cogo_errand(self, WAIT_CHILD, run_command, &mask, sizeof mask, command));
}
