/* Starting threads and programs, which must inherit the program's signal mask and cores rather than
 * the runtime's: see offload/inheritance.h. A child of vfork may call the hooks of exec. */
#include "hooks/hook.h"

#include "offload/inheritance.h"

#include <spawn.h>
#include <stdarg.h>
#include <threads.h>
#include <unistd.h>

HOOK_FILE(starting);

REPLACEABLE_HOOK int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                    void *(*function)(void *), void *argument)
{
    return WITH_INHERITANCE(REAL(pthread_create)(thread, attributes, function, argument));
}

REPLACEABLE_HOOK int thrd_create(thrd_t *thread, thrd_start_t function, void *argument)
{
    return WITH_INHERITANCE(REAL(thrd_create)(thread, function, argument));
}

HOOK int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                     const posix_spawnattr_t *attributes, char *const arguments[],
                     char *const environment[])
{
    return WITH_INHERITANCE(
        REAL(posix_spawn)(pid, path, actions, attributes, arguments, environment));
}

HOOK int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                      const posix_spawnattr_t *attributes, char *const arguments[],
                      char *const environment[])
{
    return WITH_INHERITANCE(
        REAL(posix_spawnp)(pid, file, actions, attributes, arguments, environment));
}

HOOK int execve(const char *path, char *const arguments[], char *const environment[])
{
    return WITH_INHERITANCE(REAL(execve)(path, arguments, environment));
}

HOOK int execv(const char *path, char *const arguments[])
{
    return WITH_INHERITANCE(REAL(execv)(path, arguments));
}

HOOK int execvp(const char *file, char *const arguments[])
{
    return WITH_INHERITANCE(REAL(execvp)(file, arguments));
}

HOOK int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return WITH_INHERITANCE(REAL(execvpe)(file, arguments, environment));
}

HOOK int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return WITH_INHERITANCE(REAL(fexecve)(fd, arguments, environment));
}

HOOK int execveat(int folder, const char *path, char *const arguments[], char *const environment[],
                  int flags)
{
    return WITH_INHERITANCE(REAL(execveat)(folder, path, arguments, environment, flags));
}

enum list_form { PLAIN, SEARCHES, HAS_ENVIRONMENT };

static int exec_list(enum list_form form, const char *path, const char *first, va_list others)
{
    size_t count = 1;
    va_list copy;
    va_copy(copy, others);
    while (va_arg(copy, char *))
        count++;
    va_end(copy);
    char **arguments = __builtin_alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(others, char *);
    if (form == HAS_ENVIRONMENT)
        return execve(path, arguments, va_arg(others, char *const *));
    return form == SEARCHES ? execvp(path, arguments) : execv(path, arguments);
}

#define EXEC_WITH_LIST(name, form)                          \
    HOOK int name(const char *path, const char *first, ...) \
    {                                                       \
        va_list others;                                     \
        va_start(others, first);                            \
        int result = exec_list(form, path, first, others);  \
        va_end(others);                                     \
        return result;                                      \
    }

EXEC_WITH_LIST(execl, PLAIN)
EXEC_WITH_LIST(execlp, SEARCHES)
EXEC_WITH_LIST(execle, HAS_ENVIRONMENT)
