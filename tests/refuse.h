/* Standing in for an older kernel or a sandbox, with a seccomp filter. The includer defines CHECK.
 */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ANY = -1 };

/* Takes `action` on a system call, if the argument at index `argument` is `value`, or always for
 * ANY. `flags` are seccomp's. */
static inline void filter_call(long number, int argument, int value, unsigned action,
                               unsigned flags)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8 * argument),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, value != ANY),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) == 0);
}

/* Fails the call in this thread, and in those that it starts. */
static inline void refuse(long number, int argument, int value, int error)
{
    filter_call(number, argument, value, SECCOMP_RET_ERRNO | error, 0);
}
