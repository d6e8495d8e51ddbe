/* Preloaded into AArch64 tests under qemu-user. Criterion runs each test by executing its own
 * program again, which the kernel cannot do unless binfmt_misc has been set up for the machine. */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 1024 };

int execve(const char *path, char *const argv[], char *const envp[])
{
    syscall(SYS_execve, path, argv, envp);
    if (errno != ENOEXEC)
        return -1;
    const char *emulated[MOST_ARGUMENTS] = {"/usr/bin/qemu-aarch64", "-0", argv[0], path};
    for (int i = 1; argv[i] && i + 4 < MOST_ARGUMENTS; i++)
        emulated[i + 3] = argv[i];
    /* The emulator itself must not load this library; it sets the variable again for its guest. */
    char *environment[MOST_ARGUMENTS] = {0};
    for (int count = 0; *envp && count + 1 < MOST_ARGUMENTS; envp++)
        if (strncmp(*envp, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            environment[count++] = *envp;
    return (int)syscall(SYS_execve, emulated[0], emulated, environment);
}
