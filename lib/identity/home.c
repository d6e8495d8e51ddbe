#include "identity/home.h"

#include "base/kernel_signals.h"
#include "identity/glibc.h"

#include <signal.h>

static struct kernel_sigaction libc_action;
void (*cogo_on_poke)(const ucontext_t *interrupted);

UNSANITIZED static int *errno_at(char *thread_pointer)
{
    return (int *)(thread_pointer + cogo_glibc.error_number);
}

UNSANITIZED NOINLINE char *cogo_home_begin(void)
{
    const struct identity *identity = cogo_identity_in_use();
    if (!identity)
        return NULL;
    *errno_at(identity->home) = *errno_at(identity->thread_pointer);
    identity_switch(identity->home);
    return identity->thread_pointer;
}

UNSANITIZED NOINLINE void cogo_home_end(char *left)
{
    if (!left)
        return;
    *errno_at(left) = *errno_at(thread_pointer_get());
    identity_switch(left);
}

NOINLINE void *cogo_home_local(void *variable)
{
    const struct identity *identity = cogo_identity_in_use();
    return identity ? identity->home + ((char *)variable - identity->thread_pointer) : variable;
}

/* libc's handler leaves errno alone. Another thread may be using the home identity's. */
static void change_credentials(int number, siginfo_t *info, void *interrupted)
{
    if (info->si_code == SI_QUEUE && cogo_on_poke) {
        cogo_on_poke(interrupted);
        return;
    }
    const struct identity *identity = cogo_identity_in_use();
    if (identity)
        identity_switch(identity->home);
    libc_action.handler(number, info, interrupted);
    if (identity)
        identity_switch(identity->thread_pointer);
}

/* libc's sigaction refuses the signal. */
void cogo_home_answers_for_credentials(void)
{
    struct kernel_sigaction action = kernel_action(SIGSETXID);
    if (!(action.flags & SA_SIGINFO) || action.handler == change_credentials)
        return;
    libc_action = action;
    action.handler = change_credentials;
    kernel_set_action(SIGSETXID, &action);
}

void cogo_thread_poke(int thread_id)
{
    siginfo_t info = {.si_signo = SIGSETXID, .si_code = SI_QUEUE};
    sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), thread_id, SIGSETXID, &info);
}
