/* Deciding whether a hook may switch tasks, and the hooks that exist only to know that. */
#include "hooks/hook.h"

#include "base/memory.h"
#include "base/sys.h"
#include "hooks/allocator.h"
#include "offload/inheritance.h"

#include <stdlib.h>
#include <unistd.h>

HOOK_FILE(hook);

THREAD_LOCAL struct hook_thread cogo_hook_thread;

co_task *cogo_hooked_task(const void *caller)
{
    co_task *self = switchable_task();
    if (!self || self->hooks_off || cogo_hook_thread.exiting || !hook_may_enter_runtime() ||
        cogo_allocation_depth || cogo_is_allocator_code(caller))
        return NULL;
    task_note_hooked_call(self);
    return self;
}

bool cogo_is_vfork_child(void)
{
    if (sys(SYS_getpid) != cogo_hook_thread.vfork_parent)
        return true;
    /* A handler may have come between the hook and the system call. */
    if (!cogo_hook_thread.in_handler)
        cogo_hook_thread.vfork_parent = 0;
    return false;
}

static void forget_vfork(void)
{
    cogo_hook_thread.vfork_parent = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_vfork);
}

#if defined(__x86_64__) || defined(__aarch64__)
/* For vfork.S. */
HIDDEN __attribute__((used)) void *cogo_vfork_begin(void);

void *cogo_vfork_begin(void)
{
    cogo_inherit_callers_mask();
    if (!in_vfork_child())
        cogo_hook_thread.vfork_parent = (pid_t)sys(SYS_getpid);
    return (void *)REAL(vfork);
}
#else
HOOK_FILE(vfork);

HOOK pid_t vfork(void)
{
    return fork();
}
#endif

HOOK void exit(int status)
{
    if (!in_vfork_child()) {
        cogo_hook_thread.exiting = true;
        cogo_identities_stop_retiring();
    }
    REAL(exit)(status);
    __builtin_unreachable();
}
