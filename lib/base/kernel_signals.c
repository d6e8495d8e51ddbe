#include "base/kernel_signals.h"

/* Subtracted from si_code. Every real code lies within half of the first. */
enum { SEAL_FOR_THREAD = 1024, SEAL_FOR_PROCESS = 2048 };

siginfo_t cogo_signal_from_here(int number, const union sigval *value)
{
    siginfo_t info = {.si_signo = number, .si_code = value ? SI_QUEUE : SI_TKILL};
    info.si_pid = (pid_t)sys(SYS_getpid);
    info.si_uid = (uid_t)sys(SYS_getuid);
    if (value)
        info.si_value = *value;
    return info;
}

UNSANITIZED bool cogo_signal_unseal(siginfo_t *info)
{
    if (info->si_code > -SEAL_FOR_THREAD / 2)
        return signal_is_for_one_thread(info);
    bool for_thread = info->si_code > -SEAL_FOR_THREAD - SEAL_FOR_THREAD / 2;
    info->si_code += for_thread ? SEAL_FOR_THREAD : SEAL_FOR_PROCESS;
    return for_thread;
}

int cogo_signal_send_to_thread(int thread_id, siginfo_t info)
{
    long process = sys(SYS_getpid);
    if (info.si_code == SI_TKILL && info.si_pid == process)
        return (int)sys(SYS_tgkill, process, thread_id, info.si_signo);
    info.si_code -= SEAL_FOR_THREAD;
    return (int)sys(SYS_rt_tgsigqueueinfo, process, thread_id, info.si_signo, &info);
}

void cogo_signal_send_to_process(siginfo_t info)
{
    if (info.si_code >= 0)
        info.si_code -= SEAL_FOR_PROCESS;
    sys(SYS_rt_sigqueueinfo, sys(SYS_getpid), info.si_signo, &info);
}
