/* Signal masks, which belong to the task that sets them: see signals/signal_mask.h. */
#include "hooks/hook.h"

#include "hooks/masks.h"
#include "offload/inheritance.h"
#include "sched/task_identity.h"
#include "signals/own_signals.h"

#include <signal.h>
#include <string.h>

HOOK_FILE(masks);

/* ThreadSanitizer changes the mask through here, from the middle of the runtime's own code. */
UNSANITIZED co_task *cogo_task_with_own_mask(void)
{
    if (sanitizer_present(SANITIZER_THREAD))
        return NULL;
    if (current_own_signals())
        return in_vfork_child() ? NULL : current_task();
    return cogo_tasks_have_own_masks() ? hooked_task() : NULL;
}

static int change_mask(co_task *self, int how, const sigset_t *set, sigset_t *old)
{
    if (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
        return EINVAL;
    uint64_t given = set ? kernel_set(set) : 0;
    struct own_signals *own = current_own_signals();
    uint64_t before = own ? cogo_own_signals_mask(own, set ? how : SIG_BLOCK, given, hooked_task())
                          : cogo_task_sigmask(self, how, set ? &given : NULL);
    if (old)
        memcpy(old, &before, sizeof before);
    return 0;
}

UNSANITIZED HOOK int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    co_task *self = cogo_task_with_own_mask();
    return self ? change_mask(self, how, set, old)
                : cogo_change_thread_mask(REAL(pthread_sigmask), how, set, old);
}

UNSANITIZED HOOK int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    co_task *self = cogo_task_with_own_mask();
    if (!self)
        return cogo_change_thread_mask(REAL(sigprocmask), how, set, old);
    return (int)libc_result(-change_mask(self, how, set, old));
}

HOOK int sigpending(sigset_t *set)
{
    co_task *self = cogo_task_with_own_mask();
    struct own_signals *own = self ? current_own_signals() : NULL;
    if (own && atomic_load(&own->queued))
        cogo_own_signals_raise(own, NULL, hooked_task());
    int result = REAL(sigpending)(set);
    if (!result && self && !own) {
        uint64_t all =
            kernel_set(set) | load_relaxed(&executor_identity(current_executor())->pending_signals);
        memcpy(set, &all, sizeof all);
    }
    return result;
}

static int change_one(int how, int number)
{
    sigset_t set;
    sigemptyset(&set);
    return sigaddset(&set, number) ? -1 : sigprocmask(how, &set, NULL);
}

HOOK int sighold(int number)
{
    return change_one(SIG_BLOCK, number);
}

HOOK int sigrelse(int number)
{
    return change_one(SIG_UNBLOCK, number);
}

/* BSD's masks are the first 32 signals. */
static int change_bsd_mask(int how, int mask)
{
    sigset_t set, old;
    sigemptyset(&set);
    memcpy(&set, &(uint64_t){(unsigned)mask}, sizeof(uint64_t));
    return sigprocmask(how, &set, &old) ? -1 : (int)kernel_set(&old);
}

HOOK int sigblock(int mask)
{
    return change_bsd_mask(SIG_BLOCK, mask);
}

HOOK int sigsetmask(int mask)
{
    return change_bsd_mask(SIG_SETMASK, mask);
}
