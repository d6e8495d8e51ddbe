#include "hooks/hook.h"

#include "base/futex.h"
#include "hooks/masks.h"
#include "hooks/shell.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* The process ignores two signals while any command runs. */
static struct {
    struct thread_lock lock;
    int commands;
    struct sigaction interrupt, quit;
} ignoring;

static void stop_ignoring(void)
{
    thread_lock(&ignoring.lock);
    if (!--ignoring.commands) {
        sigaction(SIGINT, &ignoring.interrupt, NULL);
        sigaction(SIGQUIT, &ignoring.quit, NULL);
    }
    thread_unlock(&ignoring.lock);
}

static void abandon_shell(void *shell)
{
    kill(*(pid_t *)shell, SIGKILL);
    /* That is prompt, and no interruption may leave it unreaped. */
    while (sys(SYS_wait4, *(pid_t *)shell, NULL, 0) == -EINTR)
        ;
    stop_ignoring();
}

static int start_shell(pid_t *shell, const char *text, const sigset_t *mask)
{
    thread_lock(&ignoring.lock);
    if (!ignoring.commands++) {
        sigaction(SIGINT, &(struct sigaction){.sa_handler = SIG_IGN}, &ignoring.interrupt);
        sigaction(SIGQUIT, &(struct sigaction){.sa_handler = SIG_IGN}, &ignoring.quit);
    }
    thread_unlock(&ignoring.lock);
    sigset_t defaults;
    sigemptyset(&defaults);
    if (ignoring.interrupt.sa_handler != SIG_IGN)
        sigaddset(&defaults, SIGINT);
    if (ignoring.quit.sa_handler != SIG_IGN)
        sigaddset(&defaults, SIGQUIT);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setsigdefault(&attributes, &defaults);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    int error = posix_spawn(shell, "/bin/sh", NULL, &attributes,
                            (char *[]){"sh", "-c", (char *)text, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    return error;
}

int cogo_system_in_place(const char *text)
{
    sigset_t children, before;
    sigemptyset(&children);
    /* An ordinary task may share its mask with its worker's others. */
    bool blocks = !hooked_task() || cogo_task_with_own_mask();
    if (blocks)
        sigaddset(&children, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &children, &before);
    pid_t shell;
    int status = W_EXITCODE(127, 0);
    pid_t ended = 0;
    if (!start_shell(&shell, text, &before)) {
        pthread_cleanup_push(abandon_shell, &shell);
        while ((ended = waitpid(shell, &status, 0)) < 0 && errno == EINTR)
            ;
        pthread_cleanup_pop(false);
    }
    int saved = errno;
    if (ended < 0 && saved != ECHILD)
        abandon_shell(&shell);
    else
        stop_ignoring();
    if (blocks)
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = saved;
    return ended < 0 ? -1 : status;
}
