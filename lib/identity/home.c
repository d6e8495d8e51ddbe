#include "identity/home.h"

#include "base/sys.h"
#include "identity/glibc.h"

#include <signal.h>

/* With it libc has each thread change its user or its groups. */
enum { SIGSETXID = 33 };

struct kernel_sigaction {
    void (*handler)(int number, siginfo_t *info, void *interrupted);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static struct kernel_sigaction libc_action;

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

static void change_credentials(int number, siginfo_t *info, void *interrupted)
{
    char *left = cogo_home_begin();
    libc_action.handler(number, info, interrupted);
    cogo_home_end(left);
}

/* libc's sigaction refuses the signal. */
void cogo_home_answers_for_credentials(void)
{
    struct kernel_sigaction action = {0};
    sys(SYS_rt_sigaction, SIGSETXID, NULL, &action, sizeof action.mask);
    if (!(action.flags & SA_SIGINFO) || action.handler == change_credentials)
        return;
    libc_action = action;
    action.handler = change_credentials;
    sys(SYS_rt_sigaction, SIGSETXID, &action, NULL, sizeof action.mask);
}
